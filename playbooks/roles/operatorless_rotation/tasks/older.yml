---
- name: Look for credentials that are still older
  operatorless.k8s.list_secrets:
    _step: older
