---
- name: Verify that every role did its job, and repaired its drift
  hosts: operatorless
  gather_facts: false
  vars:
    before: "{{ lookup('ansible.builtin.file', cluster_folder ~ '/before-drift.json') | from_json }}"
  tasks:
    - name: Read the objects
      ansible.builtin.import_tasks: tasks/read_objects.yml

    - name: The installer's account is back and bound, and the template is rendered
      ansible.builtin.assert:
        that:
          - "'ServiceAccount/installer-sa' in live"
          - binding.roleRef.name == 'view'
          - binding.subjects | map(attribute='name') == ['installer-sa']
          - live['ConfigMap/settings'].data == dict(greeting='hello', home='demo')
      vars:
        binding: "{{ live['ClusterRoleBinding/system:openshift:operator:demo-installer'] }}"

    - name: Each Cosmos node has its first key, and the other node as its peer
      ansible.builtin.assert:
        that:
          - live[key].immutable
          - live[key].data == before[key].data
          - (live[key].data['node_key.json'] | b64decode | from_json).priv_key.type == 'tendermint/PrivKeyEd25519'
          - live['ConfigMap/juno-peers'].data['juno-' ~ (1 - item)] == peer
      loop: [0, 1]
      vars:
        key: Secret/juno-node-key-{{ item }}
        node_id: "{{ live['ConfigMap/juno-node-ids'].data['juno-node-key-' ~ item] }}"
        peer: "{{ node_id }}@juno-p2p-{{ item }}.demo.svc.cluster.local:26656"

    - name: Scylla's agents have their first token, and its consumer was rolled only once
      ansible.builtin.assert:
        that:
          - live[token].data == before[token].data
          - (live[token].data['auth-token.yaml'] | b64decode | from_yaml).auth_token | length == 128
          - live[token].metadata.labels == before[token].metadata.labels
          - live[consumer].spec.template.metadata.annotations | length == 1
          - live[consumer].spec.template == before[consumer].spec.template
      vars:
        token: Secret/events-auth-token
        consumer: Deployment/consumer

    - name: Write out the generated kubeconfigs and the certificate
      ansible.builtin.copy:
        content: "{{ item.value | b64decode }}"
        dest: "{{ cluster_folder }}/{{ item.key }}"
        mode: "0600"
      loop: "{{ files | dict2items }}"
      vars:
        files:
          certificate.kubeconfig: "{{ live['Secret/workload-kubeconfig'].data.kubeConfig }}"
          token.kubeconfig: "{{ live['Secret/reader-kubeconfig'].data.value }}"
          web.crt: "{{ live['Secret/web-tls'].data['tls.crt'] }}"
          first-ca.crt: "{{ before['Secret/internal'].data['tls.crt'] }}"
      no_log: true

    - name: The API server accepts the kubeconfigs
      ansible.builtin.command:
        argv: ["{{ kubectl[0] }}", "--kubeconfig={{ cluster_folder }}/{{ item }}.kubeconfig", -ndemo, get, cm/settings]
      loop: [certificate, token]
      changed_when: false

    - name: The certificate is back, from the first CA
      ansible.builtin.command:
        argv: [openssl, verify, -x509_strict, -CAfile, first-ca.crt, -verify_hostname, web.demo.svc, web.crt]
        chdir: "{{ cluster_folder }}"
      changed_when: false

    - name: The workload has its image back, and has rolled for the new certificate
      ansible.builtin.assert:
        that:
          - later.spec == earlier.spec
          - later.metadata.annotations[checksum] != earlier.metadata.annotations[checksum]
      vars:
        later: "{{ live['Deployment/web'].spec.template }}"
        earlier: "{{ before['Deployment/web'].spec.template }}"
        checksum: checksum.operatorless.k8s/web-tls

    - name: The DaemonSet has its first spec and the registry's CA, and is ready on every node
      ansible.builtin.assert:
        that:
          - daemon_set.spec == before['DaemonSet/node-ca'].spec
          - daemon_set.status.numberReady == daemon_set.status.desiredNumberScheduled
          - authorities[registry | replace(':', '..')] | trim == registry_trust_items[0].registries[registry]
      vars:
        daemon_set: "{{ live['DaemonSet/node-ca'] }}"
        authorities: "{{ live['ConfigMap/image-registry-certificates'].data }}"

    - name: The database has its user name back, and its first password
      ansible.builtin.assert:
        that:
          - live['Secret/database'].data.username | b64decode == 'shop'
          - live['Secret/database'].data.password | b64decode | length == 40
          - live['Secret/database'].data == before['Secret/database'].data

    - name: The chart has its values, and its Secret is back with the password that it drew first
      ansible.builtin.assert:
        that:
          - live['ConfigMap/cache'].data.size == '64mb'
          - live['Secret/cache'].data['database-password'] == live['Secret/database'].data.password
          - live['Secret/cache'].data == before['Secret/cache'].data
          - live['Secret/cache'].metadata.uid != before['Secret/cache'].metadata.uid

- name: Verify what status shows
  hosts: operatorless
  gather_facts: false
  tasks:
    - name: Run status
      ansible.builtin.import_tasks: tasks/run_playbook.yml
      vars:
        arguments: [operatorless.k8s.status]

    - name: It shows the application with its chart, whose repair made no revision, and finds no orphan
      ansible.builtin.assert:
        that:
          - rows[0] == ['APPLICATION', 'ROLE', 'ITEM', 'CHART', 'REVISION', 'READY']
          - "['sessions', 'workloads', 'demo/cache', 'cache', '1.0.0', '1', '-'] in rows"
          - "['-', 'workloads', 'demo/web', '-', '-', '1/1'] in rows"
          - "'orphans: none' in summary"
        fail_msg: "{{ summary }}"
      vars:
        rows: "{{ summary[1:] | map('split') }}"

    - name: Run status as if the application's variable had been deleted
      ansible.builtin.import_tasks: tasks/run_playbook.yml
      vars:
        arguments: [operatorless.k8s.status, '--extra-vars={"sessions__workloads_items": []}']

    - name: It lists the application's item as the only orphan
      ansible.builtin.assert:
        that:
          - "'orphans: 1' in summary"
          - summary | select('match', ' +demo/cache:') | length == 1
          - summary | select('match', 'sessions ') == []
        fail_msg: "{{ summary }}"
