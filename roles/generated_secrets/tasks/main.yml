---
- name: Converge and report
  block:
    - name: Keep the secrets, and restart their consumers
      operatorless.k8s.generated_secret:
      module_defaults:
        operatorless.k8s.generated_secret: "{{ __generated_secrets_options }}"
      loop: "{{ range(generated_secrets_items | length) | list }}"
      loop_control:
        loop_var: __generated_secrets_index
        label: "{{ __generated_secrets_label }}"
      register: __generated_secrets_result
  always:
    - name: Publish the report
      ansible.builtin.set_stats:
        data:
          operatorless_report: "{{ {inventory_hostname: {'generated_secrets': generated_secrets_report}} }}"
