---
- name: Keep the kubeconfigs
  operatorless.k8s.kubeconfig_secret:
    _role: converge
  register: __cluster_access_result
