---
- name: Create
  hosts: operatorless
  gather_facts: false
  tasks:
    - name: Start a control plane on loopback
      ansible.builtin.command:
        argv: ["{{ ansible_playbook_python }}", -m, tools.cluster, up, "{{ cluster_folder }}"]
        chdir: "{{ checkout }}"
      changed_when: true
