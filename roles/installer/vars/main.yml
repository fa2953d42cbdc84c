---
installer_report: >-
  {{ [__installer_result | default({})]
     | operatorless.k8s.report(installer_items) }}

# The tasks loop over positions, because Ansible prints the item of a step that fails.
__installer_item: "{{ installer_items[__installer_index] }}"
__installer_label: >-
  {{ __installer_item.name | default(__installer_item.namespace) | default(__installer_index) }}
__installer_options: >-
  {{ __installer_defaults | combine(operatorless_connection | default({}), __installer_item) }}
__installer_defaults:
  create_namespace: "{{ __installer_item.namespace | default('') is truthy }}"
