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
      - &on_the_hub
        name: "{{ inventory_hostname }}"
        kubeconfig: kubeconfigs/hub
        create_namespace: true
        namespace: argocd
        format: argocd
        service_account: &account
          connection: "{{ operatorless_connection }}"
          name: argocd
          namespace: gitops
          cluster_role: edit
          namespaces: [chain]
      - <<: *on_the_hub
        namespace: flux-system
        format: flux
        service_account: {<<: *account, name: flux}
