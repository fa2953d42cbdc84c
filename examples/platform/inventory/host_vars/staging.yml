---
gateway_host: staging.shop.example
