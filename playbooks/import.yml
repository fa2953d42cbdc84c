---
- name: Write the variables that adopt the Helm releases, changing nothing in the cluster
  hosts: "{{ 'operatorless' if 'operatorless' in groups else 'localhost' }}"
  gather_facts: false
  strategy: free # noqa: run-once[play]
  tags: [always]
  vars:
    __operatorless_playbook: import
  tasks:
    - name: Check the variables
      operatorless.k8s.check_items:
        playbook: import
      register: __operatorless_plan

    - name: Read the releases, and write their files
      operatorless.k8s.import_releases:

    - name: Sum up, and fail if anything has
      operatorless.k8s.end_run:
