---
- name: Take the next stage, and let the servers and clients follow
  ansible.builtin.include_role:
    name: operatorless.k8s.{{ __operatorless_role }}
    tasks_from: _converge
    rolespec_validate: false
  loop: "{{ __operatorless_plan.repeated }}"
  loop_control:
    # Without it, Ansible merges the loops of hosts that have different roles, and so reorders them.
    extended: true
    loop_var: __operatorless_role

- name: Look for a further stage
  ansible.builtin.import_tasks: stages.yml
