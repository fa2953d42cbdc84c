---
- name: Go on while a rotation advances
  ansible.builtin.include_tasks: stage.yml
  when: __generated_secrets_result.is_advancing | default(false)
