---
# For the collection's playbooks, which go on after a failure in order to sum up.
- name: Remove
  block:
    - name: Remove the tokens
      operatorless.k8s.agent_token:
        _role: scylla_agent
        _step: teardown
      register: __scylla_agent_result
  rescue:
    - name: Report what the failed role has done
      operatorless.k8s.agent_token:
        _role: scylla_agent
        _step: report
      register: __scylla_agent_result
