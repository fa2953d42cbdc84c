---
namespace: operatorless
name: k8s
version: 2.0.0
description: Passwords, keys, certificates and kubeconfigs for Kubernetes applications, from one variables file, with no operator.
readme: README.md
authors: [The operatorless.k8s contributors]
license: [GPL-3.0-or-later]
tags: [kubernetes, k8s, cloud, security, secrets, eda]
# Galaxy requires the field. Set it to the public repository before publishing.
repository: https://example.org/operatorless/k8s
# Builds disregard .gitignore. A pattern matches the whole path from here, and its * also matches slashes.
build_ignore:
  - .*
  - "*/.*"
  - "*~"
  - "*.crt"
  - "*.key"
  - "*.tar.gz"
  - "*.vault"
  - "*venv*"
  - "*/backups"
  - "*/context"
  - Makefile
  - ansible.cfg
  - backups
  - collections
  - context
  - dist
  - env
  - kubeconfig
  - molecule
  - pyproject.toml
  - requirements-*.txt
  - tests
  - tools
