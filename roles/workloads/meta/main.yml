---
galaxy_info:
  author: The operatorless.k8s contributors
  description: Applies your applications, and rolls them when their Secrets or ConfigMaps change.
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
allow_duplicates: true
