---
- name: Converge and report
  block:
    - name: Keep the secrets, and restart their consumers
      operatorless.k8s.generated_secret:
        _role: generated_secrets
        _step: converge
      register: __generated_secrets_result
  always:
    - name: Publish the report
      ansible.builtin.set_stats:
        data:
          operatorless_report: "{{ {inventory_hostname: {'generated_secrets': generated_secrets_report}} }}"
