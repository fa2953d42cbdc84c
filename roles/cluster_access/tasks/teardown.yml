---
- name: Remove and report
  block:
    - name: Remove the kubeconfigs
      operatorless.k8s.kubeconfig_secret:
        state: absent
      module_defaults:
        operatorless.k8s.kubeconfig_secret: "{{ __cluster_access_options }}"
      loop: "{{ range(cluster_access_items | length) | list }}"
      loop_control:
        loop_var: __cluster_access_index
        label: "{{ __cluster_access_label }}"
      register: __cluster_access_result
  always:
    - name: Publish the report
      ansible.builtin.set_stats:
        data:
          operatorless_report: "{{ {inventory_hostname: {'cluster_access': cluster_access_report}} }}"
