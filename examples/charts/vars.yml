---
# Grafana's own chart, with our passwords, a certificate and a database. In this folder, and with helm on the PATH:
#   ansible-playbook operatorless.k8s.site -e @vars.yml -J --check --diff
#   ansible-playbook operatorless.k8s.site -e @vars.yml -J
# The cluster is kubectl's current one. It needs a default StorageClass.

operatorless_auto_backup: true
grafana_repo: https://grafana-community.github.io/helm-charts
login_rotation: 0

certificates_items:
  - name: internal
    namespace: monitoring
    create_namespace: true
    certificates: [{name: grafana-tls, services: [grafana]}]

generated_secrets_items:
  - name: grafana-admin
    namespace: monitoring
    fields:
      admin-user: {value: admin}
      admin-password: {generate: password}
      secret-key: {generate: hex}
  # PostgreSQL's superuser, for the Job alone.
  - name: database
    namespace: monitoring
    fields:
      password: {generate: password}
  - name: login
    namespace: monitoring
    fields:
      username: {user_of: password}
      password:
        generate: password
        users: [grafana_a, grafana_b]
        accepted_by: [{kind: Job, name: set-users}]
        rotation: "{{ login_rotation }}"

workloads_items:
  - name: database
    namespace: monitoring
    src: [database.yml, set-users.yml]
  - name: grafana
    namespace: monitoring
    chart:
      ref: grafana
      repo: "{{ grafana_repo }}"
      version: 12.11.1
      values_files: [values.yml]
      # For what a chart takes only as a value.
      values_from:
        - {name: grafana-admin, key: secret-key, path: /envRenderSecret/GF_SECURITY_SECRET_KEY}
