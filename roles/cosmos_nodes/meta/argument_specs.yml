---
argument_specs:
  main:
    short_description: Gives each replica of a CometBFT node its key and its list of peers
    description: The outcome is in C(cosmos_nodes_report), and is published as C(operatorless_report[HOST].cosmos_nodes).
    options: &options
      cosmos_nodes_items:
        description:
          - Each item has the options of M(operatorless.k8s.node_key_secret).
          - The ConfigMap C(NAME-peers) gets each replica's peers, under C(NAME-ORDINAL).
        type: list
        elements: dict
        default: []
      operatorless_connection:
        description: The connection options, for every item.
        type: dict
  teardown:
    short_description: Removes the lists of peers. Keys and their record stay
    description: Nothing in this collection deletes a node key.
    options: *options
