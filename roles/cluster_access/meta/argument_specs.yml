---
argument_specs:
  main:
    short_description: Keeps a kubeconfig for each listed cluster, going on past pending ones
    description: The outcome is in C(cluster_access_report), and is published as C(operatorless_report[HOST].cluster_access).
    options: &options
      cluster_access_items:
        description:
          - Each item has the options of M(operatorless.k8s.kubeconfig_secret).
          - Here C(on_missing_cert) defaults to V(pending).
        type: list
        elements: dict
        default: []
      operatorless_connection:
        description: The connection options, for every item.
        type: dict
  teardown:
    short_description: Removes the kubeconfigs
    description: The certificate Secrets that they were built from stay.
    options: *options
