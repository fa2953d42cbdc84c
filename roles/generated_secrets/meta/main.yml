---
galaxy_info:
  author: The operatorless.k8s contributors
  description: Keeps generated secrets, and restarts their consumers.
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
allow_duplicates: true
