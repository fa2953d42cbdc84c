---
- name: Apply the namespaces, the installer accounts and the manifests
  operatorless.k8s.backing_resources:
    _role: converge
  register: __installer_result
