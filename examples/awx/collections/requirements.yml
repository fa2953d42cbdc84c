---
collections:
  # Set name to your copy of the collection's repository, and version to a tag or a commit in it.
  - name: https://example.org/operatorless/k8s.git
    type: git
    version: 1.2.0
