---
- name: Reconcile one resource
  hosts: localhost
  gather_facts: false
  roles:
    - operatorless.k8s.cosmos_nodes
    - operatorless.k8s.generated_secrets
