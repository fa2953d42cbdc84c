---
argument_specs:
  main:
    short_description: Creates a namespace, an installer's account and binding, and your own manifests
    description: The outcome is in C(installer_report), and is published as C(operatorless_report[HOST].installer).
    options: &options
      installer_items:
        description:
          - Each item has the options of M(operatorless.k8s.backing_resources).
          - In an item that has a C(namespace), C(create_namespace) defaults to V(true).
        type: list
        elements: dict
        default: []
      operatorless_connection:
        description: The connection options, for every item.
        type: dict
  teardown:
    short_description: Removes the installer account and the manifests
    description: Namespaces, CRDs, volumes and claims stay.
    options: *options
