---
- name: Converge one cluster, or a fleet in rounds
  ansible.builtin.import_playbook: "{{ '_site_fleet.yml' if groups.operatorless | default([]) | length > 1 else '_site_round.yml' }}"
