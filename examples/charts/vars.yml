---
# Grafana's own chart, with passwords that are generated once. In this folder, and with helm on the PATH:
#   ansible-playbook operatorless.k8s.site -e @vars.yml --check --diff
#   ansible-playbook operatorless.k8s.site -e @vars.yml
# The cluster is kubectl's current one. It needs a default StorageClass.

grafana_repo: https://grafana.github.io/helm-charts

generated_secrets_items:
  - name: grafana-admin
    namespace: monitoring
    create_namespace: true
    fields:
      admin-user: {value: admin}
      admin-password: {generate: password}
      secret-key: {generate: hex}

workloads_items:
  - name: grafana
    namespace: monitoring
    chart:
      ref: grafana
      repo: "{{ grafana_repo }}"
      version: 10.5.15
      values_files: [values.yml]
      # For what a chart takes only as a value.
      values_from:
        - {name: grafana-admin, key: secret-key, path: /envRenderSecret/GF_SECURITY_SECRET_KEY}
