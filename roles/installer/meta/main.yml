---
galaxy_info:
  author: The operatorless.k8s contributors
  description: Creates a namespace, an installer's account and binding, and your own manifests.
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
allow_duplicates: true
