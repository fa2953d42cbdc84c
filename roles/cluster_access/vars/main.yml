---
cluster_access_report: >-
  {{ [__cluster_access_result | default({})]
     | operatorless.k8s.report(cluster_access_items) }}

# The tasks loop over positions, because Ansible prints the item of a step that fails.
__cluster_access_item: "{{ cluster_access_items[__cluster_access_index] }}"
__cluster_access_label: >-
  {{ __cluster_access_item.name | default(__cluster_access_item.namespace) | default(__cluster_access_index) }}
__cluster_access_options: >-
  {{ __cluster_access_defaults | combine(operatorless_connection | default({}), __cluster_access_item) }}
__cluster_access_defaults:
  on_missing_cert: pending
__cluster_access_pending: "{{ cluster_access_report | selectattr('pending') | map(attribute='name') | list }}"
__cluster_access_expiring: "{{ cluster_access_report | selectattr('expiring') | map(attribute='name') | list }}"
