---
- name: Save the values that are new
  operatorless.k8s.backup_secrets:
    path: "{{ operatorless_backup_dir | default('backups', true) }}/{{ inventory_hostname }}.vault"
    vault_id: "{{ operatorless_backup_vault_id | default(omit, true) }}"
    _step: last
