---
# For the collection's playbooks, which go on after a failure in order to sum up.
- name: Converge
  block:
    - name: Keep the node keys, and list each replica's peers
      operatorless.k8s.node_key_secret:
        _role: cosmos_nodes
        _step: converge
      register: __cosmos_nodes_result
  rescue:
    - name: Report what the failed role has done
      operatorless.k8s.node_key_secret:
        _role: cosmos_nodes
        _step: report
      register: __cosmos_nodes_result
