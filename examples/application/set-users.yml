---
# Makes PostgreSQL accept each user in `login-accepted`, and runs again whenever that Secret changes.
# Both act as the role `shop`, so each can use and alter the tables that the other has made.
apiVersion: batch/v1
kind: Job
metadata:
  name: set-users
spec:
  template:
    spec:
      restartPolicy: OnFailure
      containers:
        - name: psql
          image: docker.io/library/postgres:17
          env:
            - {name: PGHOST, value: database}
            - {name: PGDATABASE, value: shop}
            - {name: PGUSER, valueFrom: {secretKeyRef: {name: database, key: username}}}
            - {name: PGPASSWORD, valueFrom: {secretKeyRef: {name: database, key: password}}}
          command:
            - sh
            - -ec
            - |
              until pg_isready; do sleep 1; done
              for file in /accepted/*; do
                NAME=${file##*/} PASSWORD=`cat "$file"` psql --set=ON_ERROR_STOP=1 <<'SQL'
              \getenv name NAME
              \getenv password PASSWORD
              SELECT format('CREATE ROLE %I', missing) FROM unnest(ARRAY['shop', :'name']) AS missing
                WHERE missing NOT IN (SELECT rolname FROM pg_roles) \gexec
              ALTER DATABASE shop OWNER TO shop;
              GRANT shop TO :"name";
              ALTER ROLE :"name" SET role = shop;
              ALTER ROLE :"name" LOGIN PASSWORD :'password';
              SQL
              done
          volumeMounts: [{name: accepted, mountPath: /accepted}]
      volumes:
        - {name: accepted, secret: {secretName: login-accepted}}
