---
- name: Destroy
  hosts: operatorless
  gather_facts: false
  tasks:
    - name: Stop the control plane
      ansible.builtin.command:
        argv: ["{{ ansible_playbook_python }}", -m, tools.cluster, down, "{{ cluster_folder }}"]
        chdir: "{{ checkout }}"
      changed_when: true

    - name: Remove the keys and the cluster's files
      ansible.builtin.import_tasks: ../shared/tasks/remove_files.yml
