---
- name: Remove what site made, apart from what cannot be made again
  hosts: "{{ 'operatorless' if 'operatorless' in groups else 'localhost' }}"
  gather_facts: false
  strategy: free # noqa: run-once[play]
  tags: [always]
  vars:
    __operatorless_playbook: teardown
  tasks:
    - name: Check the variables
      operatorless.k8s.check_items:
        playbook: teardown
      register: __operatorless_plan

    - name: Keep the write-once values from being deleted along with an owner
      operatorless.k8s.release_secrets:
      when: not __operatorless_plan.compares

    - name: Remove the orphans, and nothing else
      operatorless.k8s.orphans:
      when: __operatorless_plan.compares

    - name: Tear down each role that has items, last first
      ansible.builtin.include_role:
        name: operatorless.k8s.{{ __operatorless_role }}
        tasks_from: _teardown
        public: true
        rolespec_validate: false
      loop: "{{ __operatorless_plan.roles }}"
      loop_control:
        # Without it, Ansible merges the loops of hosts that have different roles, and so reorders them.
        extended: true
        loop_var: __operatorless_role

    - name: Sum up, and fail if anything has
      operatorless.k8s.end_run:
