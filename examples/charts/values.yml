---
admin:
  existingSecret: grafana-admin
envValueFrom:
  GF_DATABASE_USER: {secretKeyRef: {name: login, key: username}}
  GF_DATABASE_PASSWORD: {secretKeyRef: {name: login, key: password}}
extraSecretMounts:
  - {name: tls, secretName: grafana-tls, mountPath: /tls, readOnly: true}
grafana.ini:
  database: {type: postgres, host: database, name: grafana}
  server: {protocol: https, cert_file: /tls/tls.crt, cert_key: /tls/tls.key}
service: {port: 443}
readinessProbe: {httpGet: {scheme: HTTPS}}
livenessProbe: {httpGet: {scheme: HTTPS}}
testFramework: {enabled: false}
