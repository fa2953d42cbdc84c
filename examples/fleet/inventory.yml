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

    # Each cluster is registered on the hub, with an account that may edit one namespace.
    cluster_access_items:
      - name: "{{ inventory_hostname }}"
        kubeconfig: kubeconfigs/hub
        namespace: argocd
        create_namespace: true
        format: argocd
        service_account:
          connection: "{{ operatorless_connection }}"
          name: argocd
          namespace: gitops
          cluster_role: edit
          namespaces: [chain]
      - name: "{{ inventory_hostname }}"
        kubeconfig: kubeconfigs/hub
        namespace: flux-system
        create_namespace: true
        format: flux
        service_account:
          connection: "{{ operatorless_connection }}"
          name: flux
          namespace: gitops
          cluster_role: edit
          namespaces: [chain]
