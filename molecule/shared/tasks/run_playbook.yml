---
# A run of its own, as a user starts it. It takes `arguments`, and sets `summary` to the lines that the user reads.
- name: Run ansible-playbook {{ arguments | first }}
  ansible.builtin.command:
    argv: "{{ [ansible_playbook_python, '-m', 'ansible', 'playbook', '--inventory', inventory_dir] + arguments }}"
  environment:
    ANSIBLE_FORCE_COLOR: "false"
    ANSIBLE_NOCOLOR: "true"
    ANSIBLE_STDOUT_CALLBACK: default
  changed_when: false
  register: playbook_run

- name: Take its summary
  ansible.builtin.set_fact:
    summary: "{{ playbook_run.stdout.split('SUMMARY [molecule]')[1].split('TASK [')[0].splitlines()[1:] }}"
