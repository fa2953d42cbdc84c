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
      register: __operatorless_list
      # What could be read is still shown.
      failed_when: __operatorless_list.credentials is undefined

    - name: Publish the list
      ansible.builtin.set_stats:
        data:
          operatorless_report: "{{ {inventory_hostname: {'credentials': __operatorless_list.credentials}} }}"

    - name: Credentials
      ansible.builtin.debug:
        msg: "{{ ['cluster ' ~ __operatorless_list.cluster] + __operatorless_list.table if __operatorless_list.table else 'none' }}"

    - name: Fail if the list is not whole, or has older credentials
      ansible.builtin.fail:
        msg: "{{ __operatorless_list.msg | default(['These are older than rotate_before:'] + __operatorless_list.older | default([])) }}"
      when: __operatorless_list.msg is defined or __operatorless_list.older | default([]) | length > 0
