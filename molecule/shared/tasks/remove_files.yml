---
- name: Remove the scenario's folders
  ansible.builtin.file:
    path: "{{ item }}"
    state: absent
  loop: ["{{ cluster_folder }}", "{{ registry_folder }}"]
