---
apiVersion: v1
kind: Service
metadata:
  name: database
spec:
  selector: {app: database}
  ports: [{port: 5432}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: database
spec:
  serviceName: database
  selector:
    matchLabels: {app: database}
  template:
    metadata:
      labels: {app: database}
    spec:
      containers:
        - name: postgres
          image: docker.io/library/postgres:17
          # The image reads the password only when it makes the database.
          env:
            - {name: POSTGRES_PASSWORD, valueFrom: {secretKeyRef: {name: database, key: password}}}
            - {name: POSTGRES_DB, value: grafana}
            - {name: PGDATA, value: /data/postgres}
          readinessProbe:
            exec: {command: [pg_isready, --host=127.0.0.1]}
            periodSeconds: 2
          volumeMounts: [{name: data, mountPath: /data}]
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: 1Gi}}
