---
storefront_namespace: shop
