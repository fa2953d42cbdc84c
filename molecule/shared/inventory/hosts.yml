---
operatorless:
  hosts:
    molecule:
  vars:
    ansible_connection: local
    ansible_python_interpreter: "{{ ansible_playbook_python }}"

    checkout: "{{ inventory_dir }}/../../.."
    scratch: "{{ lookup('ansible.builtin.env', 'MOLECULE_EPHEMERAL_DIRECTORY', default=undef()) }}"
    cluster_folder: "{{ scratch }}/cluster"
    kubeconfig_file: "{{ cluster_folder }}/kubeconfig"
    admin: "{{ lookup('ansible.builtin.file', kubeconfig_file) | from_yaml }}"
    kubectl: ["{{ cluster_folder }}/kubectl", "--kubeconfig={{ kubeconfig_file }}", --namespace=demo]
    registry_host: operatorless-registry
    registry: "{{ registry_host }}:5000"
    registry_folder: "{{ scratch }}/registry"

    operatorless_connection:
      kubeconfig: "{{ kubeconfig_file }}"
    operatorless_project: molecule
    installer_items:
      - name: platform
        namespace: demo
        installer_role: view
        src: ["{{ checkout }}/examples/templates/settings.yml.j2", "{{ inventory_dir }}/../files/consumer.yml"]
        template_vars: {greeting: hello}
        prune: true
    certificates_items:
      - name: internal
        namespace: demo
        certificates: [{name: web-tls, services: [web]}]
    cosmos_nodes_items:
      - {name: juno, namespace: demo, replicas: 2}
    scylla_agent_items:
      - name: events
        namespace: demo
        restart: [{kind: Deployment, name: consumer}]
    cluster_access_items:
      - name: workload
        namespace: demo
        server: "{{ admin.clusters[0].cluster.server }}"
        organization: acme
        expiry_warning_days: 1
      - name: reader
        namespace: demo
        format: flux
        service_account: {connection: {}, cluster_role: view, namespaces: [demo]}
    registry_trust_items:
      - namespace: node-ca
        registries: "{{ {registry: lookup('ansible.builtin.file', registry_folder ~ '/tls.crt')} }}"
    generated_secrets_items:
      - name: database
        namespace: demo
        fields:
          username: {value: shop}
          password: {generate: password, length: 40}
    workloads_items:
      - name: web
        namespace: demo
        src: ["{{ inventory_dir }}/../files/web.yml"]

    # The application `sessions`. Its chart reads a Secret of the plain list above.
    sessions__workloads_items:
      - name: cache
        namespace: demo
        chart:
          ref: "{{ inventory_dir }}/../files/cache"
          values: {size: 64mb}
          values_from: [{name: database, key: password, path: /databasePassword}]
