---
# For the collection's playbooks, which go on after a failure in order to sum up.
- name: Remove
  block:
    - name: Remove the secrets
      operatorless.k8s.generated_secret:
        _role: generated_secrets
        _step: teardown
      register: __generated_secrets_result
  rescue:
    - name: Report what the failed role has done
      operatorless.k8s.generated_secret:
        _role: generated_secrets
        _step: report
      register: __generated_secrets_result
