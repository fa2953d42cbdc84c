---
__operatorless_all_roles: [installer, cosmos_nodes, scylla_agent, cluster_access, registry_trust, generated_secrets]
__operatorless_roles: >-
  {{ __operatorless_all_roles
     | zip(query('ansible.builtin.vars', *__operatorless_all_roles | map('regex_replace', '$', '_items'), default=[]))
     | selectattr(1) | map('first') | list }}
__operatorless_reports: >-
  {{ dict(__operatorless_roles
          | zip(query('ansible.builtin.vars', *__operatorless_roles | map('regex_replace', '$', '_report'), default=[]))) }}

__operatorless_write_once_options: >-
  {{ operatorless_connection | default({}) | combine({
       'node_keys': cosmos_nodes_items | default([]),
       'agent_tokens': scylla_agent_items | default([]),
       'generated_secrets': generated_secrets_items | default([])}) }}
__operatorless_backup_path: "{{ operatorless_backup_dir | default('backups', true) }}/{{ inventory_hostname }}.vault"
