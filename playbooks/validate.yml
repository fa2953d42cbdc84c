---
- name: Check the variables, without a cluster
  hosts: "{{ 'operatorless' if 'operatorless' in groups else 'localhost' }}"
  gather_facts: false
  strategy: free # noqa: run-once[play]
  tags: [always]
  vars:
    __operatorless_playbook: validate
  tasks:
    - name: Check the variables, items, files and templates
      operatorless.k8s.check_items:
        playbook: validate
      register: __operatorless_plan

    - name: Sum up, and fail if anything has
      operatorless.k8s.end_run:
