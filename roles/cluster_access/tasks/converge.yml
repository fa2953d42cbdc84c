---
- name: Keep the kubeconfigs
  operatorless.k8s.kubeconfig_secret:
    each: "{{ cluster_access_items }}"
    _role: converge
  register: __cluster_access_result
