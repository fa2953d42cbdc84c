---
- name: Remove and report
  block:
    - name: Remove the kubeconfigs
      operatorless.k8s.kubeconfig_secret:
        _role: cluster_access
        _step: teardown
      register: __cluster_access_result
  always:
    - name: Publish the report
      ansible.builtin.set_stats:
        data:
          operatorless_report: "{{ {inventory_hostname: {'cluster_access': cluster_access_report}} }}"
