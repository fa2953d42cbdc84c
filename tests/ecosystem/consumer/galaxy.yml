---
namespace: acme
name: shop
version: 1.0.0
description: A collection that builds on operatorless.k8s.
readme: README.md
authors: [The operatorless.k8s contributors]
license: [GPL-3.0-or-later]
tags: [application]
repository: https://example.org/acme/shop
dependencies:
  operatorless.k8s: ">=2.0.0,<3.0.0"
