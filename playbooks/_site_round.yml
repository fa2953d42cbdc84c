---
# One round of `site`. Later rounds have the hosts that read from other hosts' clusters, and have not run yet.
# Those that read the most start first, so that a hub which also reads its members gets a fork before they wait for it.
- name: Converge the clusters{{ '' if __operatorless_round | default(1) == 1 else ' that read from others' }}
  hosts: >-
    {{ ('operatorless' if 'operatorless' in groups else 'localhost') if __operatorless_round | default(1) == 1 else
       groups.operatorless | default([]) | select('in', hostvars | default({}))
       | map('extract', hostvars | default({}))
       | selectattr('__operatorless_plan.is_postponed', 'defined') | selectattr('__operatorless_plan.is_postponed')
       | sort(attribute='__operatorless_plan.reads', reverse=true)
       | map(attribute='inventory_hostname') | list or 'operatorless:!operatorless' }}
  gather_facts: false
  # One cluster must not hold up the others. The first task applies the tags, which are the roles' names.
  strategy: free # noqa: run-once[play]
  tags: [always]
  vars:
    __operatorless_playbook: site
  tasks:
    - name: Check the variables, items, files and templates
      operatorless.k8s.check_items:
        playbook: site
        _round: "{{ __operatorless_round | default(1) }}"
        _rounds: "{{ __operatorless_rounds | default(1) }}"
      register: __operatorless_plan

    - name: Run each role that has items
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

    - name: Sum up, and fail if anything has
      operatorless.k8s.end_run:
