---
gateway__certificates_items:
  - name: internal
    namespace: gateway
    create_namespace: true
    certificates:
      - name: gateway-tls
        dns_names: ["{{ gateway_host }}"]

gateway__workloads_items:
  - name: gateway
    namespace: gateway
    after: [shop]
    prune: true
    src: applications/gateway.yml.j2
