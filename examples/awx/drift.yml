---
- name: Report drift
  ansible.builtin.import_playbook: operatorless.k8s.drift
