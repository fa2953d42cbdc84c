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

- name: See plan name the drift, and change nothing
  hosts: operatorless
  gather_facts: false
  vars:
    planned: "{{ summary | select('match', ' +would (create|update) ') | map('trim') | map('split', ':') | map('first') }}"
  tasks:
    - name: Read the drifted objects
      ansible.builtin.import_tasks: tasks/read_objects.yml

    - name: Remember them
      ansible.builtin.set_fact:
        before_plan: "{{ live }}"
      no_log: true

    - name: Plan everything
      ansible.builtin.import_tasks: tasks/run_playbook.yml
      vars:
        arguments: [operatorless.k8s.plan, --diff, "--extra-vars={{ {'operatorless_plan_dir': plans} | to_json }}"]
        plans: "{{ cluster_folder }}/plans"

    - name: The plan names what drifted and nothing else, and so does its Markdown
      ansible.builtin.assert:
        that:
          - planned == expected
          - summary | select('match', 'would roll DaemonSet node-ca/node-ca:') | length == 1
          - total in summary
          - expected | reject('in', markdown) == []
          - total in markdown
        fail_msg: "{{ summary }}"
      vars:
        markdown: "{{ lookup('ansible.builtin.file', cluster_folder ~ '/plans/molecule.md') }}"
        total: "Plan: 5 to create, 5 to update."
        expected:
          - would create ServiceAccount demo/installer-sa
          - would create Secret demo/web-tls
          - would update ConfigMap demo/juno-peers
          - would update Secret demo/events-auth-token
          - would create Secret demo/workload-kubeconfig
          - would update DaemonSet node-ca/node-ca
          - would create Secret demo/database-replaced
          - would update Secret demo/database
          - would update Deployment demo/web
          - would create Secret demo/cache

    - name: Plan the application alone
      ansible.builtin.import_tasks: tasks/run_playbook.yml
      vars:
        arguments: [operatorless.k8s.plan, --tags=sessions]

    - name: That plan names only the application's drift
      ansible.builtin.assert:
        that: planned == ['would create Secret demo/cache']
        fail_msg: "{{ summary }}"

    - name: Read the objects again
      ansible.builtin.import_tasks: tasks/read_objects.yml

    - name: The plans have created and deleted no object
      ansible.builtin.assert:
        that: live | sort == before_plan | sort

    - name: The plans have changed no object
      ansible.builtin.assert:
        # A workload's version also changes when its controller reports on the edits above.
        that: >-
          live[item].spec == before_plan[item].spec if 'spec' in live[item]
          else live[item].metadata.resourceVersion == before_plan[item].metadata.resourceVersion
        quiet: true
      loop: "{{ live | list }}"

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
