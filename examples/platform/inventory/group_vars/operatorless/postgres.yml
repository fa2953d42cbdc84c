---
postgres_image: postgres:17
postgres_storage: 1Gi

postgres__generated_secrets_items:
  - name: postgres
    namespace: data
    create_namespace: true
    fields:
      password: {generate: password}

postgres__workloads_items:
  - name: postgres
    namespace: data
    prune: true
    src: applications/postgres.yml.j2
