---
# For the collection's playbooks, which go on after a failure in order to sum up.
- name: Converge
  block:
    - name: Keep the kubeconfigs
      operatorless.k8s.kubeconfig_secret:
        _role: cluster_access
        _step: converge
      register: __cluster_access_result
  rescue:
    - name: Report what the failed role has done
      operatorless.k8s.kubeconfig_secret:
        _role: cluster_access
        _step: report
      register: __cluster_access_result
