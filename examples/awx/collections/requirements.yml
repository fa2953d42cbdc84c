---
collections:
  # Set name to your copy of the collection's repository, and pin version to a commit in it.
  - name: https://example.org/operatorless/k8s.git
    type: git
    version: main
