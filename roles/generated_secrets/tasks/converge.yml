---
- name: Keep the secrets, and restart their consumers
  operatorless.k8s.generated_secret:
    each: "{{ generated_secrets_items }}"
    _role: converge
  register: __generated_secrets_result
