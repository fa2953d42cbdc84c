---
- name: Apply the workloads
  operatorless.k8s.backing_resources:
    _role: workloads converge
  register: __workloads_result
