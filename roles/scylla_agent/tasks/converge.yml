---
- name: Keep the tokens, and restart their consumers
  operatorless.k8s.agent_token:
    _role: converge
  register: __scylla_agent_result
