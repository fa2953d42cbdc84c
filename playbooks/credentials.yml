---
- name: List the credentials, changing nothing
  hosts: "{{ 'operatorless' if 'operatorless' in groups else 'localhost' }}"
  gather_facts: false
  strategy: free # noqa: run-once[play]
  tags: [always]
  vars:
    __operatorless_playbook: credentials
  tasks:
    - name: Check the variables
      operatorless.k8s.check_items:
        playbook: credentials
      register: __operatorless_plan

    - name: Read the Secrets and their consumers
      operatorless.k8s.list_secrets:
        path: "{{ operatorless_backup_dir | default('backups', true) }}/{{ inventory_hostname }}.vault"

    - name: Sum up, and fail if anything has
      operatorless.k8s.end_run:
