---
- name: Keep the node keys, and list each replica's peers
  operatorless.k8s.node_key_secret:
    _role: converge
  register: __cosmos_nodes_result
