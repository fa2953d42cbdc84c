---
# For the collection's playbooks, which go on after a failure in order to sum up.
- name: Remove
  block:
    - name: Remove the kubeconfigs
      operatorless.k8s.kubeconfig_secret:
        _role: cluster_access
        _step: teardown
      register: __cluster_access_result
  rescue:
    - name: Report what the failed role has done
      operatorless.k8s.kubeconfig_secret:
        _role: cluster_access
        _step: report
      register: __cluster_access_result
