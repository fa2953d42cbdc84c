---
# One host for each cluster:
#   ansible-playbook operatorless.k8s.site -i inventory.yml
operatorless:
  vars:
    # These two keep the modules inside Ansible's own processes.
    ansible_connection: local
    ansible_python_interpreter: "{{ ansible_playbook_python }}"

    operatorless_connection:
      kubeconfig: kubeconfigs/{{ inventory_hostname }}

  hosts:
    # The cluster on which Argo CD and Flux run. It keeps a kubeconfig of each of the others for both.
    hub:
      cluster_access_items: "{{ groups.fleet | map('extract', hostvars, 'on_the_hub') | flatten }}"

    # The fleet's CA and its shared key are on that cluster too. They have a host of their own, because the run of hub
    # stops when one of the others is down.
    pki:
      operatorless_connection: {kubeconfig: kubeconfigs/hub}
      certificates_items:
        - {name: fleet, namespace: pki, create_namespace: true}
      generated_secrets_items:
        - name: sessions
          namespace: pki
          fields: {key: {generate: hex}}

  children:
    fleet:
      hosts:
        europe:
          replicas: 5
        america:
        asia:
      vars:
        hub_connection: {kubeconfig: kubeconfigs/hub}
        certificates_items:
          - name: fleet
            namespace: chain
            create_namespace: true
            issuer: {connection: "{{ hub_connection }}", namespace: pki}
            certificates:
              - {name: gateway-tls, dns_names: ["{{ inventory_hostname }}.example.org"], usages: [server, client]}
        generated_secrets_items:
          - name: sessions
            namespace: chain
            fields: {key: {from: {connection: "{{ hub_connection }}", name: sessions, namespace: pki}}}
        cosmos_nodes_items:
          - name: juno
            namespace: chain
            create_namespace: true
            replicas: "{{ replicas | default(2) }}"

        on_the_hub:
          - name: "{{ inventory_hostname }}"
            namespace: argocd
            create_namespace: true
            format: argocd
            # Its cache lists every kind, which edit does not allow. The role holds only in the account's namespaces.
            service_account: "{{ account | combine({'name': 'argocd', 'cluster_role': 'cluster-admin'}) }}"
          - name: "{{ inventory_hostname }}"
            namespace: flux-system
            create_namespace: true
            format: flux
            service_account: "{{ account | combine({'name': 'flux'}) }}"
        account:
          connection: "{{ operatorless_connection }}"
          namespace: gitops
          cluster_role: edit
          namespaces: [chain]
