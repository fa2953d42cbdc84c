---
- name: Remove all but the keys and the password
  ansible.builtin.import_playbook: operatorless.k8s.teardown
