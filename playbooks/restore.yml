---
- name: Put back the write-once values that are missing
  hosts: "{{ 'operatorless' if 'operatorless' in groups else 'localhost' }}"
  gather_facts: false
  vars_files: [vars/main.yml]
  tasks:
    - name: Check the variables
      ansible.builtin.import_tasks: tasks/require_items.yml

    - name: Restore, and sum up however that ends
      block:
        - name: Restore the node keys, tokens and generated secrets from the Vault file
          operatorless.k8s.restore_secrets:
            path: "{{ __operatorless_backup_path }}"
            as_of: "{{ operatorless_restore_as_of | default(omit, true) }}"
            from_cluster: "{{ operatorless_restore_from_cluster | default(omit, true) }}"
          module_defaults:
            operatorless.k8s.restore_secrets: "{{ __operatorless_write_once_options }}"
          register: __operatorless_restore
      always:
        - name: Summary
          ansible.builtin.debug:
            msg: "{{ {'restore': [__operatorless_restore] | operatorless.k8s.report} | operatorless.k8s.summary }}"
