---
argument_specs:
  main:
    version_added: 1.1.0
    short_description: Keeps private CAs, their bundles and their certificates
    description: The outcome is in C(certificates_report), and is published as C(operatorless_report[HOST].certificates).
    options: &options
      certificates_items:
        description:
          - Each item has the options of M(operatorless.k8s.certificate_authority).
        type: list
        elements: dict
        default: []
      operatorless_connection:
        description: The connection options, for every item.
        type: dict
  teardown:
    short_description: Removes the certificates, the bundles and the CAs
    description: A CA cannot be made again, so back it up first.
    options: *options
