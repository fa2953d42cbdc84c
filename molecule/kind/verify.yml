---
- name: Verify what both scenarios can
  ansible.builtin.import_playbook: ../shared/verify.yml

- name: Verify that the node now trusts the registry
  hosts: operatorless
  gather_facts: false
  vars_files: [vars/main.yml]
  tasks:
    - name: Run a pod from the private image
      ansible.builtin.command:
        argv: "{{ kubectl + item }}"
      loop:
        - [delete, pod/private, --ignore-not-found]
        - [run, private, "--image={{ private_image }}", --image-pull-policy=Always, --restart=Never]
        - [wait, pod/private, "--for=jsonpath={.status.phase}=Succeeded", --timeout=3m]
      changed_when: true

    - name: It printed what only that image holds
      ansible.builtin.command:
        argv: "{{ kubectl + ['logs', 'pod/private'] }}"
      changed_when: false
      register: printed
      failed_when: printed.stdout != 'from the private registry'
