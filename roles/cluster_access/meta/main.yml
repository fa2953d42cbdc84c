---
galaxy_info:
  author: The operatorless.k8s contributors
  description: Keeps a kubeconfig for each listed cluster, going on past pending ones.
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
allow_duplicates: true
