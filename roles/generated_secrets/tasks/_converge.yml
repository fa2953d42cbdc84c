---
# For the collection's playbooks, which go on after a failure in order to sum up.
- name: Converge
  block:
    - name: Keep the secrets, and restart their consumers
      operatorless.k8s.generated_secret:
        _role: generated_secrets
        _step: converge
      register: __generated_secrets_result
  rescue:
    - name: Report what the failed role has done
      operatorless.k8s.generated_secret:
        _role: generated_secrets
        _step: report
      register: __generated_secrets_result
