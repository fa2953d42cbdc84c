---
scylla_agent_report: >-
  {{ [__scylla_agent_result | default({})]
     | operatorless.k8s.report(scylla_agent_items) }}

# The tasks loop over positions, because Ansible prints the item of a step that fails.
__scylla_agent_item: "{{ scylla_agent_items[__scylla_agent_index] }}"
__scylla_agent_label: >-
  {{ __scylla_agent_item.name | default(__scylla_agent_item.namespace) | default(__scylla_agent_index) }}
__scylla_agent_options: >-
  {{ operatorless_connection | default({}) | combine(__scylla_agent_item) }}
