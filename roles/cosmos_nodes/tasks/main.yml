---
- name: Converge and report
  block:
    - name: Keep the node keys, and list each replica's peers
      operatorless.k8s.node_key_secret:
        _role: cosmos_nodes
        _step: converge
      register: __cosmos_nodes_result
  always:
    - name: Publish the report
      ansible.builtin.set_stats:
        data:
          operatorless_report: "{{ {inventory_hostname: {'cosmos_nodes': cosmos_nodes_report}} }}"
