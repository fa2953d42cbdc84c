---
galaxy_info:
  author: The operatorless.k8s contributors
  description: Keeps private CAs, their bundles and their certificates.
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
allow_duplicates: true
