---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: fullnodes.chain.example.org
spec:
  group: chain.example.org
  scope: Namespaced
  names: {kind: FullNode, plural: fullnodes}
  versions:
    - name: v1
      served: true
      storage: true
      subresources:
        status: {}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            # Each field becomes an Ansible variable, so no others are let in.
            spec:
              type: object
              default: {}
              properties:
                replicas: {type: integer, minimum: 0, default: 1}
            status:
              type: object
              x-kubernetes-preserve-unknown-fields: true
