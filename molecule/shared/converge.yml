---
- name: Converge every role
  ansible.builtin.import_playbook: operatorless.k8s.site
