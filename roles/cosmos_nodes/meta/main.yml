---
galaxy_info:
  author: The operatorless.k8s contributors
  description: Gives each replica of a CometBFT node its key and its list of peers.
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
allow_duplicates: true
