---
- name: Restore the declared values that are missing
  operatorless.k8s.restore_secrets:
    path: "{{ __operatorless_backup_path }}"
    _roles: "{{ __operatorless_plan.roles }}"
    _step: restore
  register: __operatorless_auto_backup_restore

- name: Save the values before any is rotated
  operatorless.k8s.backup_secrets:
    path: "{{ __operatorless_backup_path }}"
    vault_id: "{{ operatorless_backup_vault_id | default(omit, true) }}"
    _roles: "{{ __operatorless_plan.roles }}"
    _step: first
  register: __operatorless_auto_backup_first
