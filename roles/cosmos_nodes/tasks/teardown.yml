---
- name: Remove and report
  block:
    - name: Remove the lists of peers
      operatorless.k8s.backing_resources:
        name: cosmos-peers
        manifests:
          - {apiVersion: v1, kind: ConfigMap, metadata: {name: "{{ __cosmos_nodes_item.name }}-peers"}}
        state: withdrawn
      module_defaults:
        operatorless.k8s.backing_resources: "{{ __cosmos_nodes_peers_options }}"
      loop: "{{ range(cosmos_nodes_items | length) | list }}"
      loop_control:
        loop_var: __cosmos_nodes_index
        label: "{{ __cosmos_nodes_label }}"
      register: __cosmos_nodes_result
  always:
    - name: Publish the report
      ansible.builtin.set_stats:
        data:
          operatorless_report: "{{ {inventory_hostname: {'cosmos_nodes': cosmos_nodes_report}} }}"
