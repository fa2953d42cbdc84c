---
apiVersion: v1
kind: Secret
metadata:
  name: "{{ .Release.Name }}"
stringData:
  own-password: "{{ randAlphaNum 32 }}"
  database-password: "{{ .Values.databasePassword }}"
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: "{{ .Release.Name }}"
data:
  size: "{{ .Values.size }}"
