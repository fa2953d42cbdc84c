---
- group: chain.example.org
  version: v1
  kind: FullNode
  playbook: reconcile.yml
  reconcilePeriod: 10m
  # Text in a resource is never a template.
  markUnsafe: true
  finalizer:
    name: chain.example.org/teardown
    playbook: finalize.yml
  vars:
    resource:
      api_version: chain.example.org/v1
      kind: FullNode
      name: "{{ ansible_operator_meta.name }}"
    cosmos_nodes_items:
      - name: "{{ ansible_operator_meta.name }}"
        namespace: "{{ ansible_operator_meta.namespace }}"
        replicas: "{{ replicas }}"
        owner: "{{ resource }}"
    generated_secrets_items:
      - name: "{{ ansible_operator_meta.name }}-rpc"
        namespace: "{{ ansible_operator_meta.namespace }}"
        fields:
          password: {generate: password}
        owner: "{{ resource }}"
