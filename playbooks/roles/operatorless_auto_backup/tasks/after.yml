---
- name: Save the values that are new
  operatorless.k8s.backup_secrets:
    path: "{{ __operatorless_backup_path }}"
    vault_id: "{{ operatorless_backup_vault_id | default(omit, true) }}"
    _roles: "{{ __operatorless_plan.roles }}"
    _step: last
  register: __operatorless_auto_backup_last
