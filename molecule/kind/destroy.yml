---
- name: Destroy
  hosts: operatorless
  gather_facts: false
  vars_files: [vars/main.yml]
  tasks:
    - name: Remove the registry
      ansible.builtin.command:
        argv: [docker, rm, --force, --volumes, "{{ registry_host }}"]
      register: removal
      changed_when: removal.stdout != ''
      failed_when: removal.rc != 0 and 'No such container' not in removal.stderr

    - name: Delete the kind cluster
      ansible.builtin.command:
        argv: "{{ ['kind', 'delete', 'cluster'] + kind_options }}"
      changed_when: true

    - name: Remove the keys and the cluster's files
      ansible.builtin.import_tasks: ../shared/tasks/remove_files.yml
