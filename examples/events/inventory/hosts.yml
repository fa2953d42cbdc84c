---
# One rulebook watches one cluster, so list one host.
operatorless:
  hosts:
    production:
      ansible_connection: local
      ansible_python_interpreter: "{{ ansible_playbook_python }}"
