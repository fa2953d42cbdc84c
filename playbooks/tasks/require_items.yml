---
- name: Refuse to do nothing
  ansible.builtin.fail:
    msg: >-
      No role has items. Set one of {{ __operatorless_all_roles | map('regex_replace', '$', '_items') | join(', ') }}
      in the inventory or with -e @vars.yml.
  when: __operatorless_roles == []
