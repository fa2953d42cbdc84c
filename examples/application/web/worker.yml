---
# psql stands in for your worker. It is ready while the connection URL works.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: worker
spec:
  selector:
    matchLabels: {app: worker}
  template:
    metadata:
      labels: {app: worker}
    spec:
      containers:
        - name: worker
          image: docker.io/library/postgres:17
          command: [sh, -c, "trap exit TERM; sleep 2147483647 & wait"]
          env:
            - {name: DATABASE_URL, valueFrom: {secretKeyRef: {name: database, key: url}}}
          readinessProbe:
            exec: {command: [sh, -c, "psql --command='SELECT 1' \"$DATABASE_URL\""]}
            periodSeconds: 2
            timeoutSeconds: 5
