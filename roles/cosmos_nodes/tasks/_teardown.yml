---
# For the collection's playbooks, which go on after a failure in order to sum up.
- name: Remove
  block:
    - name: Remove the lists of peers
      operatorless.k8s.node_key_secret:
        _role: cosmos_nodes
        _step: teardown
      register: __cosmos_nodes_result
  rescue:
    - name: Report what the failed role has done
      operatorless.k8s.node_key_secret:
        _role: cosmos_nodes
        _step: report
      register: __cosmos_nodes_result
