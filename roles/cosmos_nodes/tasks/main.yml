---
- name: Converge and report
  block:
    - name: Keep the keys, and list the peers of each item that has them all
      block:
        - name: Keep the node keys
          operatorless.k8s.node_key_secret:
          module_defaults:
            operatorless.k8s.node_key_secret: "{{ __cosmos_nodes_options }}"
          loop: "{{ range(cosmos_nodes_items | length) | list }}"
          loop_control:
            loop_var: __cosmos_nodes_index
            label: "{{ __cosmos_nodes_label }}"
          register: __cosmos_nodes_result
      always:
        - name: List each replica's peers
          operatorless.k8s.backing_resources:
            name: cosmos-peers
            manifests: ["{{ __cosmos_nodes_peers }}"]
          module_defaults:
            operatorless.k8s.backing_resources: "{{ __cosmos_nodes_peers_options }}"
          loop: "{{ range(cosmos_nodes_items | length) | list }}"
          loop_control:
            loop_var: __cosmos_nodes_index
            label: "{{ __cosmos_nodes_label }}"
          when: __cosmos_nodes_result.results[__cosmos_nodes_index] | default(dict(failed=true)) is succeeded
          register: __cosmos_nodes_peers_result
  always:
    - name: Publish the report
      ansible.builtin.set_stats:
        data:
          operatorless_report: "{{ {inventory_hostname: {'cosmos_nodes': cosmos_nodes_report}} }}"
