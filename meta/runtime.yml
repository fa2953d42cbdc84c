---
requires_ansible: ">=2.16.0"
action_groups:
  all:
    - agent_token
    - backing_resources
    - backup_secrets
    - certificate_authority
    - generated_secret
    - kubeconfig_secret
    - list_secrets
    - node_ca_daemonset
    - node_key_secret
    - release_secrets
    - restore_secrets
