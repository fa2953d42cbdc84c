---
- name: Report drift, changing nothing
  hosts: "{{ 'operatorless' if 'operatorless' in groups else 'localhost' }}"
  gather_facts: false
  check_mode: true
  strategy: free # noqa: run-once[play]
  tags: [always]
  vars:
    __operatorless_playbook: drift
  tasks:
    - name: Check the variables
      operatorless.k8s.check_items:
        playbook: drift
      register: __operatorless_plan

    - name: Check each role that has items
      ansible.builtin.include_role:
        name: operatorless.k8s.{{ __operatorless_role }}
        tasks_from: _converge
        public: true
        rolespec_validate: false
      loop: "{{ __operatorless_plan.roles }}"
      loop_control:
        # Without it, Ansible merges the loops of hosts that have different roles, and so reorders them.
        extended: true
        loop_var: __operatorless_role

    - name: Look for the project's orphans
      operatorless.k8s.orphans:
      when: __operatorless_plan.compares

    - name: Publish the drift report
      operatorless.k8s.end_run:
        step: publish

    - name: Sum up, and fail if there is drift
      operatorless.k8s.end_run:
