---
# nginx stands in for your server. It publishes the public key, and asks for the admin's password under /admin.
apiVersion: v1
kind: ConfigMap
metadata:
  name: web
data:
  nginx.conf: |
    events {}
    http {
      server {
        listen 8080;
        location = / { return 200 "Welcome to the shop.\n"; }
        location = /signing.pub { alias /signing/signing.pub; }
        location = /admin {
          auth_basic shop;
          auth_basic_user_file /admin/htpasswd;
          alias /config/admin.txt;
        }
      }
    }
  admin.txt: |
    You are the admin.
---
apiVersion: v1
kind: Service
metadata:
  name: web
spec:
  selector: {app: web}
  ports: [{port: 8080}]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      containers:
        - name: web
          image: docker.io/library/nginx:1.28
          command: [nginx, -c, /config/nginx.conf, -g, "daemon off;"]
          readinessProbe:
            httpGet: {port: 8080}
            periodSeconds: 2
          volumeMounts:
            - {name: config, mountPath: /config}
            - {name: signing, mountPath: /signing}
            - {name: admin, mountPath: /admin}
      volumes:
        - {name: config, configMap: {name: web}}
        - {name: signing, secret: {secretName: signing}}
        - {name: admin, secret: {secretName: admin, items: [{key: htpasswd, path: htpasswd}]}}
