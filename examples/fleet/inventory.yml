---
# One host for each cluster:
#   ansible-playbook operatorless.k8s.site -i inventory.yml --forks 20
operatorless:
  hosts:
    europe:
      replicas: 5
    america:
    asia:
  vars:
    # These two keep the modules inside Ansible's own processes.
    ansible_connection: local
    ansible_python_interpreter: "{{ ansible_playbook_python }}"

    operatorless_connection:
      kubeconfig: kubeconfigs/{{ inventory_hostname }}

    cosmos_nodes_items:
      - name: juno
        namespace: chain
        create_namespace: true
        replicas: "{{ replicas | default(2) }}"
