---
- name: Save the write-once values
  hosts: "{{ 'operatorless' if 'operatorless' in groups else 'localhost' }}"
  gather_facts: false
  strategy: free # noqa: run-once[play]
  tags: [always]
  vars:
    __operatorless_playbook: backup
  tasks:
    - name: Check the variables
      operatorless.k8s.check_items:
        playbook: backup
      register: __operatorless_plan

    - name: Add the Secrets that the roles keep to the Vault file
      operatorless.k8s.backup_secrets:
        path: "{{ operatorless_backup_dir | default('backups', true) }}/{{ inventory_hostname }}.vault"
        vault_id: "{{ operatorless_backup_vault_id | default(omit, true) }}"

    - name: Sum up, and fail if anything has
      operatorless.k8s.end_run:
