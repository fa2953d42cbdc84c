---
argument_specs:
  main:
    short_description: Keeps the token of Scylla Manager's agents, and restarts its consumers
    description: The outcome is in C(scylla_agent_report), and is published as C(operatorless_report[HOST].scylla_agent).
    options: &options
      scylla_agent_items:
        description:
          - Each item has the options of M(operatorless.k8s.agent_token).
        type: list
        elements: dict
        default: []
      operatorless_connection:
        description: The connection options, for every item.
        type: dict
  teardown:
    short_description: Removes the tokens
    description: A generated token cannot be made again, so back it up first.
    options: *options
