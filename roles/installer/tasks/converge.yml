---
- name: Apply the namespaces, the installer accounts and the manifests
  operatorless.k8s.backing_resources:
    each: "{{ installer_items }}"
    _role: converge
  register: __installer_result
