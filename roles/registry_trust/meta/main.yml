---
galaxy_info:
  author: The operatorless.k8s contributors
  description: Makes every node trust private registries' CAs, and waits until they do.
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
allow_duplicates: true
