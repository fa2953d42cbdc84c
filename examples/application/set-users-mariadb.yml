---
# set-users.yml for MariaDB. Both users get all rights on the database `shop`.
apiVersion: batch/v1
kind: Job
metadata:
  name: set-users
spec:
  template:
    spec:
      restartPolicy: OnFailure
      containers:
        - name: mariadb
          image: docker.io/library/mariadb:10.11
          env:
            - {name: MYSQL_HOST, value: database}
            - {name: MYSQL_PWD, valueFrom: {secretKeyRef: {name: database, key: password}}}
          command:
            - sh
            - -ec
            - |
              for file in /accepted/*; do
                mariadb --user=root <<SQL
              SET @login = CONCAT(QUOTE('${file##*/}'), ' IDENTIFIED BY ', QUOTE(FROM_BASE64('`base64 "$file"`')));
              EXECUTE IMMEDIATE CONCAT('GRANT ALL ON shop.* TO ', @login);
              SQL
              done
          volumeMounts: [{name: accepted, mountPath: /accepted}]
      volumes:
        - {name: accepted, secret: {secretName: login-accepted}}
