---
# ansible-rulebook runs each playbook in a temporary folder, where relative paths in `src` would find nothing.
operatorless_project_dir: "{{ lookup('ansible.builtin.env', 'PWD') }}"

installer_items:
  - name: platform
    namespace: demo
    installer_role: view
    src: [templates/settings.yml.j2]
    template_vars: {greeting: hello}

cosmos_nodes_items:
  - name: juno
    namespace: demo
    replicas: 2
    # With every replica pinned, a lost key fails the run and is never replaced, even if the namespace is gone.
    # These IDs are placeholders. Make the keys in a run that you attend, and pin the IDs that it prints:
    #   ansible-playbook operatorless.k8s.site --inventory inventory -e '{"juno_node_ids": {}}'
    node_ids: "{{ juno_node_ids }}"

juno_node_ids:
  0: aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa
  1: bbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbb

scylla_agent_items:
  - name: events
    namespace: demo
    # config_secret: scylla-agent-config
