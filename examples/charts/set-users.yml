---
# Makes PostgreSQL accept each user in `login-accepted`, and runs again whenever that Secret changes.
# Both act as the role `grafana`, so each can use and alter the tables that the other has made.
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
            - {name: PGDATABASE, value: grafana}
            - {name: PGUSER, value: postgres}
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
              SELECT format('CREATE ROLE %I', missing) FROM unnest(ARRAY['grafana', :'name']) AS missing
                WHERE missing NOT IN (SELECT rolname FROM pg_roles) \gexec
              ALTER DATABASE grafana OWNER TO grafana;
              GRANT grafana TO :"name";
              ALTER ROLE :"name" SET role = grafana;
              ALTER ROLE :"name" LOGIN PASSWORD :'password';
              SQL
              done
          volumeMounts: [{name: accepted, mountPath: /accepted}]
      volumes:
        - {name: accepted, secret: {secretName: login-accepted}}
