---
# Copy this folder, keep the roles that you need, and run in it:
#   ansible-playbook operatorless.k8s.site -e @vars.yml --check --diff
#   ansible-playbook operatorless.k8s.site -e @vars.yml
# Each item has the options of a module: see `ansible-doc operatorless.k8s.MODULE`.

# The cluster is kubectl's current one, unless you name another.
# operatorless_connection:
#   kubeconfig: ~/.kube/production
#   context: admin

# Module: backing_resources. Creates the namespace, an installer's account, and your own manifests.
installer_items:
  - name: platform
    namespace: demo
    installer_role: view
    src: [templates/settings.yml.j2]
    template_vars: {greeting: hello}
    prune: true

# Module: node_key_secret. One key for each replica of a CometBFT node.
cosmos_nodes_items:
  - name: juno
    namespace: demo
    replicas: 3
    # After the first run, pin the IDs that it printed. They then survive the loss of the namespace.
    # node_ids: {0: ..., 1: ..., 2: ...}

# Module: agent_token. The token of Scylla Manager's agents.
scylla_agent_items:
  - name: events
    namespace: demo
    # Raise this to rotate the token once, and list the workloads that should then roll.
    # rotation: 1
    # restart: [{kind: StatefulSet, name: events-rack1}]

# Module: kubeconfig_secret. It is pending until the Secret workload-app-operator-api holds a client certificate.
cluster_access_items:
  - name: workload
    namespace: demo
    server: "{{ workload_server | default('api.workload.example.org') }}"
    organization: acme

# Module: node_ca_daemonset. Put your registry's CA into registry-ca.crt, or remove this list.
registry_trust_items:
  - namespace: node-ca
    registries:
      registry.example.org:5000: "{{ lookup('file', lookup('env', 'PWD') ~ '/registry-ca.crt') }}"

# Module: generated_secret. Any other credentials.
generated_secrets_items:
  - name: database
    namespace: demo
    fields:
      username: {value: shop}
      password: {generate: password, length: 40}
