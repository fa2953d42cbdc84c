---
# A web application and its database, in two namespaces. In this folder, and with a Vault password for the backup:
#   ansible-playbook operatorless.k8s.site -e @vars.yml -J --check --diff
#   ansible-playbook operatorless.k8s.site -e @vars.yml -J
# The cluster is kubectl's current one. It needs a default StorageClass.

operatorless_auto_backup: true

# Raise one of these to replace that value.
database_password_rotation: 0
signing_key_rotation: 0
superuser_password_rotation: 0

generated_secrets_items:
  - name: database
    namespace: shop-db
    create_namespace: true
    fields:
      username: {value: postgres}
      password: {generate: password, rotation: "{{ superuser_password_rotation }}"}
      previous-password: {previous_of: password}

  - name: login
    namespace: shop-db
    fields:
      username: {user_of: password}
      password:
        generate: password
        users: [shop_a, shop_b]
        accepted_by: [{kind: Job, name: set-users}]
        rotation: "{{ database_password_rotation }}"

  - name: database
    namespace: shop
    create_namespace: true
    fields:
      username: {from: {name: login, namespace: shop-db}}
      password: {from: {name: login, namespace: shop-db}}
      url: {format: "postgresql://${username}:${password:url}@database.shop-db.svc/shop"}

  - name: signing
    namespace: shop
    fields:
      signing.key: {generate: private_key, rotation: "{{ signing_key_rotation }}"}
      signing.pub: {public_key_of: signing.key}

  - name: admin
    namespace: shop
    fields:
      password: {generate: password}
      htpasswd: {htpasswd_of: password, user: admin}

# An item starts when those before it are ready, and not at all if one has failed.
workloads_items:
  - name: database
    namespace: shop-db
    prune: true
    src: [database/]

  - name: database-password
    namespace: shop-db
    prune: true
    src: [set-password.yml.j2]
    template_vars: {rotation: "{{ superuser_password_rotation }}"}

  - name: database-users
    namespace: shop-db
    prune: true
    src: [set-users.yml]

  - name: web
    namespace: shop
    prune: true
    src: [web/]
