---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: consumer
spec:
  replicas: 0
  selector:
    matchLabels: {app: consumer}
  template:
    metadata:
      labels: {app: consumer}
    spec:
      containers:
        - {name: main, image: "busybox:1.37.0"}
