---
# Where a chart can use a Secret that exists, name ours.
admin:
  existingSecret: grafana-admin
persistence:
  enabled: true
deploymentStrategy:
  type: Recreate
