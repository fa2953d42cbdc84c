---
- name: Converge and report
  block:
    - name: Keep the tokens, and restart their consumers
      operatorless.k8s.agent_token:
      module_defaults:
        operatorless.k8s.agent_token: "{{ __scylla_agent_options }}"
      loop: "{{ range(scylla_agent_items | length) | list }}"
      loop_control:
        loop_var: __scylla_agent_index
        label: "{{ __scylla_agent_label }}"
      register: __scylla_agent_result
  always:
    - name: Publish the report
      ansible.builtin.set_stats:
        data:
          operatorless_report: "{{ {inventory_hostname: {'scylla_agent': scylla_agent_report}} }}"
