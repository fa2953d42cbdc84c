---
- name: Create
  hosts: operatorless
  gather_facts: false
  vars_files: [vars/main.yml]
  tasks:
    - name: Make a folder for the kubeconfig
      ansible.builtin.file:
        path: "{{ cluster_folder }}"
        state: directory
        mode: "0700"

    - name: Create the kind cluster
      ansible.builtin.command:
        argv: "{{ ['kind', 'create', 'cluster', '--config=files/cluster.yml', '--wait=5m'] + kind_options }}"
        chdir: "{{ playbook_dir }}"
        creates: "{{ kubeconfig_file }}"
