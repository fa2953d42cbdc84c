---
installer_report: >-
  {{ [{'results': __installer_result.results | sort(attribute='__installer_index')}
      if __installer_result.results is defined else __installer_result | default({})]
     | operatorless.k8s.report(installer_items) }}

# The tasks loop over positions, because Ansible prints the item of a step that fails.
__installer_item: "{{ installer_items[__installer_index] }}"
__installer_label: >-
  {{ __installer_item.name | default(__installer_item.namespace) | default(__installer_index) }}
__installer_options: >-
  {{ __installer_defaults | combine(operatorless_connection | default({}), __installer_item) }}
# Within a loop, the registered variable holds the result of the item before.
__installer_previous: "{{ __installer_result if __installer_index + 1 < installer_items | length else {} }}"
__installer_earlier_removals: >-
  {{ __installer_previous['_removals'] | default({'terminating': [], 'is_held': false})
     | combine({'is_held': true} if __installer_previous.failed | default(false) else {}) }}
__installer_defaults:
  create_namespace: "{{ __installer_item.namespace | default('') is truthy }}"
