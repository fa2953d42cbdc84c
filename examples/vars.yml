---
# This runs as it is. To make it yours, copy this folder, keep the roles that you need, and run in it:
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
    # Paths start where the command runs. The prefix lets this file run from the repository's root too.
    src: ["{{ 'examples/' if 'examples/vars.yml' is file else '' }}templates/settings.yml.j2"]
    template_vars: {greeting: hello}
    prune: true

# Module: certificate_authority. A private CA, and a certificate for the Service shop.
certificates_items:
  - name: internal
    namespace: demo
    certificates:
      - {name: shop-tls, services: [shop]}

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

# Module: node_ca_daemonset. Makes every node trust a registry's CA.
registry_trust_items:
  - namespace: node-ca
    registries:
      # A sample CA, valid until 2125 and for registry.example.org alone. Its key was discarded, so it can sign nothing.
      # Paste yours, or read it with "{{ lookup('file', lookup('env', 'PWD') ~ '/registry-ca.crt') }}".
      registry.example.org:5000: |
        -----BEGIN CERTIFICATE-----
        MIIB3zCCAYWgAwIBAgIUQdX1fxD7rTmC4DFJgpfPCp8iH/cwCgYIKoZIzj0EAwIw
        HTEbMBkGA1UEAwwSU2FtcGxlIHJlZ2lzdHJ5IENBMCAXDTI1MDEwMTAwMDAwMFoY
        DzIxMjUwMTAxMDAwMDAwWjAdMRswGQYDVQQDDBJTYW1wbGUgcmVnaXN0cnkgQ0Ew
        WTATBgcqhkjOPQIBBggqhkjOPQMBBwNCAAQBU28bsuttr9Dl0sQHkl0W34C1bK45
        G8VoX+vC0lfcGeDQRTvmZRjgwxx+ioVIP+Ogt4XxeBBgKY9FFr2DzhCvo4GgMIGd
        MBIGA1UdEwEB/wQIMAYBAf8CAQAwDgYDVR0PAQH/BAQDAgIEMB0GA1UdDgQWBBQF
        xFud7QUoqkOhcgMRqnUn1/HMnjBYBgNVHR4BAf8ETjBMoBgwFoIUcmVnaXN0cnku
        ZXhhbXBsZS5vcmehMDAKhwgAAAAAAAAAADAihyAAAAAAAAAAAAAAAAAAAAAAAAAA
        AAAAAAAAAAAAAAAAADAKBggqhkjOPQQDAgNIADBFAiEA2D5NTqQiyUz666016Ncj
        bAb6qxdX+tgQlpIzfo/9dFYCIHsNONastc9M+DDBQGRPST28vxF2Ym1i/mlTMSmw
        OVdy
        -----END CERTIFICATE-----

# Module: generated_secret. Any other credentials.
generated_secrets_items:
  - name: database
    namespace: demo
    fields:
      username: {value: shop}
      password: {generate: password, length: 40}

# Module: backing_resources, after the credentials exist. A workload rolls when its Secrets or ConfigMaps change.
workloads_items:
  - name: shop
    namespace: demo
    prune: true
    manifests:
      - apiVersion: apps/v1
        kind: Deployment
        metadata: {name: shop}
        spec:
          # Raise this once the image is yours. The run then waits for the pods.
          replicas: 0
          selector: {matchLabels: {app: shop}}
          template:
            metadata: {labels: {app: shop}}
            spec:
              containers:
                - name: shop
                  image: registry.example.org:5000/shop:1
                  envFrom: [{secretRef: {name: database}}]
                  volumeMounts: [{name: tls, mountPath: /tls}]
              volumes: [{name: tls, secret: {secretName: shop-tls}}]
