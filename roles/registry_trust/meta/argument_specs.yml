---
argument_specs:
  main:
    short_description: Makes every node trust private registries' CAs, and waits until they do
    description: The outcome is in C(registry_trust_report), and is published as C(operatorless_report[HOST].registry_trust).
    options: &options
      registry_trust_items:
        description:
          - Each item has the options of M(operatorless.k8s.node_ca_daemonset).
          - Here C(create_namespace) and C(wait) default to V(true).
        type: list
        elements: dict
        default: []
      operatorless_connection:
        description: The connection options, for every item.
        type: dict
  teardown:
    short_description: Withdraws the CAs from the nodes
    description: It waits until the nodes have removed their files, and then deletes the DaemonSet.
    options: *options
