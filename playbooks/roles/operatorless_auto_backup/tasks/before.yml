---
- name: Restore the declared values that are missing
  operatorless.k8s.restore_secrets:
    path: "{{ operatorless_backup_dir | default('backups', true) }}/{{ inventory_hostname }}.vault"
    _step: restore

- name: Save the values before any is rotated
  operatorless.k8s.backup_secrets:
    path: "{{ operatorless_backup_dir | default('backups', true) }}/{{ inventory_hostname }}.vault"
    vault_id: "{{ operatorless_backup_vault_id | default(omit, true) }}"
    _step: first
