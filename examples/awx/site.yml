---
- name: Converge
  ansible.builtin.import_playbook: operatorless.k8s.site
