---
registry_trust_report: >-
  {{ [__registry_trust_result | default({})]
     | operatorless.k8s.report(registry_trust_items) }}

# The tasks loop over positions, because Ansible prints the item of a step that fails.
__registry_trust_item: "{{ registry_trust_items[__registry_trust_index] }}"
__registry_trust_label: >-
  {{ __registry_trust_item.name | default(__registry_trust_item.namespace) | default(__registry_trust_index) }}
__registry_trust_options: >-
  {{ __registry_trust_defaults | combine(operatorless_connection | default({}), __registry_trust_item) }}
__registry_trust_defaults:
  create_namespace: true
  wait: true
