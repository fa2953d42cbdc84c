---
operatorless:
  hosts:
    # The job's Kubernetes credential says which cluster this is.
    production:
  vars:
    ansible_connection: local
    ansible_python_interpreter: "{{ ansible_playbook_python }}"

    # A job's disk does not outlive it. The URL and its login come from a credential of credential-type.json.
    operatorless_auto_backup: true
    operatorless_backup_repository: "{{ backup_repository }}"

    # The survey's answers are strings, and go in as they are.
    installer_items:
      - name: platform
        namespace: "{{ survey_namespace }}"
        src: [templates/settings.yml.j2]
        prune: "{{ survey_prune }}"
    cosmos_nodes_items:
      - name: juno
        namespace: "{{ survey_namespace }}"
        replicas: "{{ survey_replicas }}"
    scylla_agent_items:
      - name: events
        namespace: "{{ survey_namespace }}"
        rotation: "{{ survey_rotation }}"
    generated_secrets_items:
      - name: shop
        namespace: "{{ survey_namespace }}"
        fields:
          database-password: {generate: password, rotation: "{{ survey_rotation }}"}
          mail-password: {value: "{{ survey_mail_password }}"}
