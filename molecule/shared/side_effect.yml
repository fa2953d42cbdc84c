---
- name: Make an object of every role drift
  hosts: operatorless
  gather_facts: false
  tasks:
    - name: Read the converged objects
      ansible.builtin.import_tasks: tasks/read_objects.yml

    - name: Save them for verify
      ansible.builtin.copy:
        content: "{{ live | to_json }}"
        dest: "{{ cluster_folder }}/before-drift.json"
        mode: "0600"
      no_log: true

    - name: Edit and delete by hand
      ansible.builtin.command:
        argv: "{{ kubectl + item.value }}"
      loop: "{{ edits | dict2items }}"
      loop_control:
        label: "{{ item.key }}"
      changed_when: true
      vars:
        edits:
          installer: [delete, serviceaccount/installer-sa]
          certificates: [delete, secret/web-tls]
          cosmos_nodes: [patch, configmap/juno-peers, '--patch={"data": {"juno-0": "edited"}}']
          scylla_agent: [label, secret/events-auth-token, app-]
          cluster_access: [delete, secret/workload-kubeconfig]
          registry_trust:
            [patch, daemonset/node-ca, --namespace=node-ca, '--patch={"spec": {"template": {"spec": {"hostPID": true}}}}']
          generated_secrets: [patch, secret/database, '--patch={"stringData": {"username": "edited"}}']
          workloads: [set, image, deployment/web, main=edited]
          chart: [delete, secret/cache]

- name: See every role notice, in check mode
  hosts: operatorless
  gather_facts: false
  check_mode: true
  roles:
    - operatorless.k8s.installer
    - operatorless.k8s.certificates
    - operatorless.k8s.cosmos_nodes
    - operatorless.k8s.scylla_agent
    - operatorless.k8s.cluster_access
    - operatorless.k8s.registry_trust
    - operatorless.k8s.generated_secrets
    - operatorless.k8s.workloads
  tasks:
    - name: Each report names what drifted, and nothing else
      ansible.builtin.assert:
        that: report | map(attribute='changes') | flatten | map(attribute='object') == item.value
        quiet: true
      loop: "{{ drifted | dict2items }}"
      vars:
        report: "{{ lookup('ansible.builtin.vars', item.key ~ '_report') }}"
        drifted:
          installer: [ServiceAccount demo/installer-sa]
          certificates: [Secret demo/web-tls]
          cosmos_nodes: [ConfigMap demo/juno-peers]
          scylla_agent: [Secret demo/events-auth-token]
          cluster_access: [Secret demo/workload-kubeconfig]
          registry_trust: [DaemonSet node-ca/node-ca]
          # The edited value is saved first.
          generated_secrets: [Secret demo/database-replaced, Secret demo/database]
          workloads: [Deployment demo/web, Secret demo/cache]
