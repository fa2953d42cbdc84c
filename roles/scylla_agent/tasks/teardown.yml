---
- name: Remove and report
  block:
    - name: Remove the tokens
      operatorless.k8s.agent_token:
        _role: scylla_agent
        _step: teardown
      register: __scylla_agent_result
  always:
    - name: Publish the report
      ansible.builtin.set_stats:
        data:
          operatorless_report: "{{ {inventory_hostname: {'scylla_agent': scylla_agent_report}} }}"
