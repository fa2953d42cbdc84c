---
argument_specs:
  main:
    version_added: 1.1.0
    short_description: Applies your applications, and rolls them when their Secrets or ConfigMaps change
    description: The outcome is in C(workloads_report), and is published as C(operatorless_report[HOST].workloads).
    options: &options
      workloads_items:
        description:
          - Each item has the options of M(operatorless.k8s.backing_resources).
          - It needs a C(name) that no item of the role C(installer) has in that namespace.
          - C(restart_on_change) and C(wait) default to V(true), and so does C(run_jobs_once) without C(patch).
          - In an item that has a C(namespace), C(create_namespace) defaults to V(true).
        type: list
        elements: dict
        default: []
      operatorless_connection:
        description: The connection options, for every item.
        type: dict
  teardown:
    short_description: Removes the applications
    description: Namespaces, CRDs, volumes and claims stay.
    options: *options
