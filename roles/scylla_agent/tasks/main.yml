---
- name: Converge and report
  block:
    - name: Keep the tokens, and restart their consumers
      operatorless.k8s.agent_token:
        _role: scylla_agent
        _step: converge
      register: __scylla_agent_result
  always:
    - name: Publish the report
      ansible.builtin.set_stats:
        data:
          operatorless_report: "{{ {inventory_hostname: {'scylla_agent': scylla_agent_report}} }}"
