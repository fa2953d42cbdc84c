---
image: ""
replicas: 1
port: 80
args: []
# Each key of these Secrets becomes an environment variable.
secrets: []
