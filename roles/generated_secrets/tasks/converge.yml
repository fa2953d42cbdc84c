---
- name: Keep the secrets, and restart their consumers
  operatorless.k8s.generated_secret:
    _role: converge
  register: __generated_secrets_result
