---
cosmos_nodes_report: >-
  {{ [__cosmos_nodes_result | default({}), __cosmos_nodes_peers_result | default({})]
     | operatorless.k8s.report(cosmos_nodes_items) }}

# The tasks loop over positions, because Ansible prints the item of a step that fails.
__cosmos_nodes_item: "{{ cosmos_nodes_items[__cosmos_nodes_index] }}"
__cosmos_nodes_label: >-
  {{ __cosmos_nodes_item.name | default(__cosmos_nodes_item.namespace) | default(__cosmos_nodes_index) }}
__cosmos_nodes_options: >-
  {{ operatorless_connection | default({}) | combine(__cosmos_nodes_item) }}

__cosmos_nodes_key_options:
  [name, replicas, start, import_keys, node_ids, on_lost, peer_address, delete_with_owner, reveal, owner]
__cosmos_nodes_peers_options: >-
  {{ __cosmos_nodes_options | dict2items | rejectattr('key', 'in', __cosmos_nodes_key_options) | items2dict }}
__cosmos_nodes_peers:
  apiVersion: v1
  kind: ConfigMap
  metadata:
    name: "{{ __cosmos_nodes_item.name }}-peers"
  data: >-
    {{ __cosmos_nodes_result.results[__cosmos_nodes_index].nodes | operatorless.k8s.peers(__cosmos_nodes_item.name) }}
