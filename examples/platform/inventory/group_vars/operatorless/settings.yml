---
# These two keep the modules inside Ansible's own processes.
ansible_connection: local
ansible_python_interpreter: "{{ ansible_playbook_python }}"

operatorless_connection:
  context: "{{ inventory_hostname }}"
# Labels what this repository makes, so that `status` and `drift` find what it no longer declares.
operatorless_project: platform

# A plain list runs before the applications of its role, and a failure in it stops them all.
installer_items:
  - name: priorities
    manifests:
      - apiVersion: scheduling.k8s.io/v1
        kind: PriorityClass
        metadata: {name: platform-data}
        value: 1000
