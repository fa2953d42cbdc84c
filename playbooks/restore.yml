---
- name: Put back the write-once values that are missing
  hosts: "{{ 'operatorless' if 'operatorless' in groups else 'localhost' }}"
  gather_facts: false
  strategy: free # noqa: run-once[play]
  tags: [always]
  vars:
    __operatorless_playbook: restore
  tasks:
    - name: Check the variables
      operatorless.k8s.check_items:
        playbook: restore
      register: __operatorless_plan

    - name: Restore the Secrets that the roles keep from the Vault file
      operatorless.k8s.restore_secrets:
        path: "{{ operatorless_backup_dir | default('backups', true) }}/{{ inventory_hostname }}.vault"
        as_of: "{{ operatorless_restore_as_of | default(omit, true) }}"
        from_cluster: "{{ operatorless_restore_from_cluster | default(omit, true) }}"

    - name: Sum up, and fail if anything has
      operatorless.k8s.end_run:
