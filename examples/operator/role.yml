---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: fullnode-operator
rules:
  - apiGroups: [chain.example.org]
    resources: [fullnodes, fullnodes/status]
    verbs: [get, list, watch, update, patch]
  - apiGroups: [""]
    resources: [secrets, configmaps]
    verbs: [get, list, watch, create, patch]
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [delete]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
