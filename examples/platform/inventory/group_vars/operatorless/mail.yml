---
# Catches the mail that the shop sends. Production overrides this list with an empty one.
mail__workloads_items:
  - name: mail
    namespace: mail
    chart:
      ref: ./charts/service
      values: {image: "axllent/mailpit:v1.21", port: 1025}
