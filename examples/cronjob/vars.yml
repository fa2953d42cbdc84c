---
# An application that looks after itself. In a copy of this folder, as an admin:
#   export ANSIBLE_VAULT_PASSWORD_FILE=~/vault-password
#   ansible-playbook operatorless.k8s.site -e @vars.yml
# That puts this file into the cluster, where the schedules run it. So run it again after each change.
schedule_image: registry.example.org/operatorless:2.0.0

operatorless_auto_backup: true
# With its login, as in https://USER:TOKEN@HOST/PATH. Encrypt it with `ansible-vault encrypt_string`.
operatorless_backup_repository: https://git.example.org/platform/backups.git

# The schedules skip this role, so they have no rights over themselves.
installer_items:
  - name: schedule
    namespace: operatorless
    src: [schedule.yml.j2]

certificates_items:
  - name: internal
    namespace: portal
    certificates: [{name: web-tls, services: [web]}]

generated_secrets_items:
  - name: sessions
    namespace: portal
    fields:
      key: {generate: hex, max_days: 90}

workloads_items:
  - name: web
    namespace: portal
    manifests:
      - apiVersion: apps/v1
        kind: Deployment
        metadata: {name: web}
        spec:
          selector: {matchLabels: {app: web}}
          template:
            metadata: {labels: {app: web}}
            spec:
              containers:
                - name: web
                  image: nginx:1.27
                  env: [{name: SESSION_KEY, valueFrom: {secretKeyRef: {name: sessions, key: key}}}]
                  volumeMounts: [{name: tls, mountPath: /tls}]
              volumes: [{name: tls, secret: {secretName: web-tls}}]
