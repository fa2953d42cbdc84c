---
namespace: operatorless
name: k8s
version: 1.0.0
description: What five Kubernetes operators do, with no operator to run. Keys are never lost, overwritten or printed.
readme: README.md
authors: [The operatorless.k8s contributors]
license: [GPL-3.0-or-later]
tags: [kubernetes, k8s, cloud, security, secrets, eda]
# Galaxy requires the field. Set it to the public repository before publishing.
repository: https://example.org/operatorless/k8s
build_ignore:
  - .*
  - "*.tar.gz"
  - "*.vault"
  - "*/__pycache__"
  - "*venv*"
  - Makefile
  - ansible.cfg
  - backups
  - dist
  - env
  - molecule
  - pyproject.toml
  - requirements-*.txt
  - tests
