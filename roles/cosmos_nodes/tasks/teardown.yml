---
- name: Remove and report
  block:
    - name: Remove the lists of peers
      operatorless.k8s.node_key_secret:
        _role: cosmos_nodes
        _step: teardown
      register: __cosmos_nodes_result
  always:
    - name: Publish the report
      ansible.builtin.set_stats:
        data:
          operatorless_report: "{{ {inventory_hostname: {'cosmos_nodes': cosmos_nodes_report}} }}"
