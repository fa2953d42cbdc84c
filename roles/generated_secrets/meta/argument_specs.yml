---
argument_specs:
  main:
    short_description: Keeps generated secrets, and restarts their consumers
    description: The outcome is in C(generated_secrets_report), and is published as C(operatorless_report[HOST].generated_secrets).
    options: &options
      generated_secrets_items:
        description:
          - Each item has the options of M(operatorless.k8s.generated_secret).
        type: list
        elements: dict
        default: []
      operatorless_connection:
        description: The connection options, for every item.
        type: dict
  teardown:
    short_description: Removes the secrets
    description: Their generated values cannot be made again, so back them up first.
    options: *options
