---
- name: Remove what site made, apart from what cannot be made again
  hosts: "{{ 'operatorless' if 'operatorless' in groups else 'localhost' }}"
  gather_facts: false
  vars_files: [vars/main.yml]
  tasks:
    - name: Check the variables
      ansible.builtin.import_tasks: tasks/require_items.yml

    - name: Tear down, and sum up however that ends
      vars:
        __operatorless_spared_roles: >-
          {{ [] if operatorless_teardown_secrets | default(false) | bool else ['scylla_agent', 'generated_secrets'] }}
      block:
        - name: Keep the write-once values from being deleted along with an owner
          operatorless.k8s.release_secrets:
            agent_tokens: "{{ scylla_agent_items | default([]) if __operatorless_spared_roles else [] }}"
            generated_secrets: "{{ generated_secrets_items | default([]) if __operatorless_spared_roles else [] }}"
          module_defaults:
            operatorless.k8s.release_secrets: "{{ __operatorless_write_once_options }}"
          register: __operatorless_release
          when: __operatorless_roles | intersect(['cosmos_nodes', 'scylla_agent', 'generated_secrets']) != []

        - name: Tear down each role that has items, last first
          ansible.builtin.include_role:
            name: operatorless.k8s.{{ __operatorless_role }}
            tasks_from: teardown
            public: true
          loop: "{{ __operatorless_roles | reject('in', __operatorless_spared_roles) | reverse }}"
          loop_control:
            loop_var: __operatorless_role
      always:
        - name: Summary
          ansible.builtin.debug:
            msg: >-
              {{ __operatorless_reports
                 | combine({'write-once values': [__operatorless_release] | operatorless.k8s.report})
                 | operatorless.k8s.summary + ['Namespaces are always kept.'] }}
