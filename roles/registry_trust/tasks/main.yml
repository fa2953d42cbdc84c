---
- name: Converge and report
  block:
    - name: Put the CAs on the nodes
      operatorless.k8s.node_ca_daemonset:
      module_defaults:
        operatorless.k8s.node_ca_daemonset: "{{ __registry_trust_options }}"
      loop: "{{ range(registry_trust_items | length) | list }}"
      loop_control:
        loop_var: __registry_trust_index
        label: "{{ __registry_trust_label }}"
      register: __registry_trust_result
  always:
    - name: Publish the report
      ansible.builtin.set_stats:
        data:
          operatorless_report: "{{ {inventory_hostname: {'registry_trust': registry_trust_report}} }}"
