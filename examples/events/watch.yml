---
# Copy this folder, put your own node IDs into inventory/group_vars/operatorless.yml, set KUBECONFIG, and run in it:
#   ansible-rulebook --rulebook operatorless.k8s.repair --inventory inventory --vars watch.yml
# Only the event source sees this file. What the cluster should hold is in the inventory.
operatorless_watch:
  namespaces: [demo]
  # Objects without the collection's labels: owners, source Secrets, and Secrets that were taken over.
  # objects:
  #   - {kind: Secret, name: scylla-agent-config}
  #   - {api_version: scylla.scylladb.com/v1, kind: ScyllaCluster, name: events}
  #   - {kind: Secret, selector: app.kubernetes.io/instance=seeded}
