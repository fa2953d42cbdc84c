---
shop_image: nginx:1.27
shop_replicas: 1

shop__generated_secrets_items:
  - name: shop
    namespace: shop
    create_namespace: true
    fields:
      SESSION_KEY: {generate: hex}
      # A copy waits for its source, whichever application has that.
      DATABASE_PASSWORD: {from: {name: postgres, namespace: data, key: password}}
      CACHE_PASSWORD: {from: {name: cache, namespace: data, key: password}}

shop__workloads_items:
  - name: shop
    namespace: shop
    after: [postgres, cache]
    chart:
      ref: ./charts/service
      values:
        image: "{{ shop_image }}"
        replicas: "{{ shop_replicas }}"
        secrets: [shop]
