---
- name: Remove what site made, apart from what cannot be made again
  hosts: "{{ 'operatorless' if 'operatorless' in groups else 'localhost' }}"
  gather_facts: false
  strategy: free # noqa: run-once[play]
  tags: [always]
  vars_files: [vars/main.yml]
  vars:
    __operatorless_playbook: teardown
  tasks:
    - name: Check the variables
      operatorless.k8s.check_items:
        playbook: teardown
      register: __operatorless_plan

    - name: Keep the write-once values from being deleted along with an owner
      operatorless.k8s.release_secrets:
        _roles: "{{ __operatorless_plan.keeping }}"
      register: __operatorless_release

    - name: Tear down each role that has items, last first
      ansible.builtin.include_role:
        name: operatorless.k8s.{{ __operatorless_role }}
        tasks_from: teardown
        public: true
        rolespec_validate: false
      loop: "{{ __operatorless_plan.roles }}"
      loop_control:
        loop_var: __operatorless_role

    - name: Summary
      ansible.builtin.debug:
        msg: >-
          {{ __operatorless_heading + __operatorless_lines
             + {'write-once values': [__operatorless_release] | operatorless.k8s.report} | operatorless.k8s.summary
             + ['Namespaces are always kept.'] }}

    - name: Fail if anything has
      ansible.builtin.fail:
        msg: "{{ inventory_hostname }} has failed; see the summary above."
      when: __operatorless_has_failed
