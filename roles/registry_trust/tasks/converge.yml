---
- name: Put the CAs on the nodes
  operatorless.k8s.node_ca_daemonset:
    _role: converge
  register: __registry_trust_result
