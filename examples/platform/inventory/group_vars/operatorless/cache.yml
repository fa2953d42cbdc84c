---
cache__generated_secrets_items:
  - name: cache
    namespace: data
    create_namespace: true
    fields:
      password: {generate: password}

cache__workloads_items:
  - name: cache
    namespace: data
    chart:
      ref: ./charts/service
      values:
        image: valkey/valkey:8
        port: 6379
        args: [--requirepass, $(password)]
        secrets: [cache]
