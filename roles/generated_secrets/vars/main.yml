---
generated_secrets_report: >-
  {{ [__generated_secrets_result | default({})]
     | operatorless.k8s.report(generated_secrets_items) }}

# The tasks loop over positions, because Ansible prints the item of a step that fails.
__generated_secrets_item: "{{ generated_secrets_items[__generated_secrets_index] }}"
__generated_secrets_label: >-
  {{ __generated_secrets_item.name | default(__generated_secrets_item.namespace) | default(__generated_secrets_index) }}
__generated_secrets_options: >-
  {{ operatorless_connection | default({}) | combine(__generated_secrets_item) }}
