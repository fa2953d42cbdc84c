---
# `site` for several hosts. plugins/plugin_utils/_site_steps.py decides which of them run in which round.
- name: Round 1
  ansible.builtin.import_playbook: _site_round.yml
  vars: {__operatorless_round: 1, __operatorless_rounds: 6}
- name: Round 2
  ansible.builtin.import_playbook: _site_round.yml
  vars: {__operatorless_round: 2, __operatorless_rounds: 6}
- name: Round 3
  ansible.builtin.import_playbook: _site_round.yml
  vars: {__operatorless_round: 3, __operatorless_rounds: 6}
- name: Round 4
  ansible.builtin.import_playbook: _site_round.yml
  vars: {__operatorless_round: 4, __operatorless_rounds: 6}
- name: Round 5
  ansible.builtin.import_playbook: _site_round.yml
  vars: {__operatorless_round: 5, __operatorless_rounds: 6}
- name: Round 6
  ansible.builtin.import_playbook: _site_round.yml
  vars: {__operatorless_round: 6, __operatorless_rounds: 6}
