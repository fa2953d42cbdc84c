---
- name: Converge the clusters
  hosts: "{{ 'operatorless' if 'operatorless' in groups else 'localhost' }}"
  gather_facts: false
  vars_files: [vars/main.yml]
  tasks:
    - name: Check the variables
      ansible.builtin.import_tasks: tasks/require_items.yml

    - name: Find out what each item declares
      operatorless.k8s.check_items:
      register: __operatorless_items

    - name: Run the roles, and sum up however they end
      block:
        - name: Run each role that has items
          ansible.builtin.include_role:
            name: operatorless.k8s.{{ __operatorless_role }}
            public: true
          loop: "{{ __operatorless_roles }}"
          loop_control:
            loop_var: __operatorless_role
      always:
        - name: Summary
          ansible.builtin.debug:
            msg: "{{ __operatorless_reports | operatorless.k8s.summary }}"
