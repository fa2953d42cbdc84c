---
gateway_host: shop.example
postgres_storage: 50Gi
shop_replicas: 3
mail__workloads_items: []
