---
- name: Remove and report
  block:
    - name: Remove the secrets
      operatorless.k8s.generated_secret:
        _role: generated_secrets
        _step: teardown
      register: __generated_secrets_result
  always:
    - name: Publish the report
      ansible.builtin.set_stats:
        data:
          operatorless_report: "{{ {inventory_hostname: {'generated_secrets': generated_secrets_report}} }}"
