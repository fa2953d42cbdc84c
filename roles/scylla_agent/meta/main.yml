---
galaxy_info:
  author: The operatorless.k8s contributors
  description: Keeps the token of Scylla Manager's agents, and restarts its consumers.
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
allow_duplicates: true
