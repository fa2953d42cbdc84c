---
# One host for each cluster. Its name is also that of its context in your kubeconfig.
operatorless:
  hosts:
    staging:
    production:
