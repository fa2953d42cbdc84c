---
- name: Say what site would do, changing nothing
  hosts: "{{ 'operatorless' if 'operatorless' in groups else 'localhost' }}"
  gather_facts: false
  check_mode: true
  strategy: free # noqa: run-once[play]
  tags: [always]
  vars:
    __operatorless_playbook: plan
  tasks:
    - name: Check the variables, items, files and templates
      operatorless.k8s.check_items:
        playbook: plan
      register: __operatorless_plan

    - name: Check each role that has items
      ansible.builtin.include_role:
        name: "{{ __operatorless_step.role }}"
        tasks_from: "{{ __operatorless_step.tasks }}"
        public: true
        rolespec_validate: false
      loop: "{{ __operatorless_plan.steps }}"
      loop_control:
        # Without it, Ansible merges the loops of hosts that have different roles, and so reorders them.
        extended: true
        loop_var: __operatorless_step
        label: "{{ __operatorless_step.name }}"

    - name: Look for the project's orphans
      operatorless.k8s.orphans:
      when: __operatorless_plan.compares

    - name: Sum up, and fail if anything has
      operatorless.k8s.end_run:
