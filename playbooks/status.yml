---
- name: Show what is installed, changing nothing
  hosts: "{{ 'operatorless' if 'operatorless' in groups else 'localhost' }}"
  gather_facts: false
  strategy: free # noqa: run-once[play]
  tags: [always]
  vars:
    __operatorless_playbook: status
  tasks:
    - name: Check the variables
      operatorless.k8s.check_items:
        playbook: status
      register: __operatorless_plan

    - name: Read the items' objects, and look for orphans
      operatorless.k8s.orphans:
      when: __operatorless_plan.compares

    - name: Sum up, and fail if anything has
      operatorless.k8s.end_run:
