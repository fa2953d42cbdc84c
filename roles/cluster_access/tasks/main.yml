---
- name: Converge and report
  block:
    - name: Keep the kubeconfigs
      operatorless.k8s.kubeconfig_secret:
      module_defaults:
        operatorless.k8s.kubeconfig_secret: "{{ __cluster_access_options }}"
      loop: "{{ range(cluster_access_items | length) | list }}"
      loop_control:
        loop_var: __cluster_access_index
        label: "{{ __cluster_access_label }}"
      register: __cluster_access_result

    - name: Say what is pending or about to expire
      ansible.builtin.debug:
        msg:
          pending: "{{ __cluster_access_pending }}"
          expiring: "{{ __cluster_access_expiring }}"
      when: __cluster_access_pending + __cluster_access_expiring != []
  always:
    - name: Publish the report
      ansible.builtin.set_stats:
        data:
          operatorless_report: "{{ {inventory_hostname: {'cluster_access': cluster_access_report}} }}"
