---
# For the collection's playbooks, which go on after a failure in order to sum up.
- name: Converge
  block:
    - name: Keep the tokens, and restart their consumers
      operatorless.k8s.agent_token:
        _role: scylla_agent
        _step: converge
      register: __scylla_agent_result
  rescue:
    - name: Report what the failed role has done
      operatorless.k8s.agent_token:
        _role: scylla_agent
        _step: report
      register: __scylla_agent_result
