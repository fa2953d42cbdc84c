---
- name: Read the objects with kubectl
  ansible.builtin.command:
    argv: "{{ kubectl + ['get', kinds | join(','), '--all-namespaces', '--output=json', '--selector', selector] }}"
  vars:
    kinds: [clusterrolebindings, configmaps, daemonsets, deployments, secrets, serviceaccounts]
    selector: app.kubernetes.io/managed-by in (operatorless, Helm)
  changed_when: false
  no_log: true
  register: listing

- name: Index them by kind and name
  ansible.builtin.set_fact:
    live: "{{ dict(objects | map(attribute='kind') | zip(names) | map('join', '/') | zip(objects)) }}"
  vars:
    objects: "{{ (listing.stdout | from_json)['items'] }}"
    names: "{{ objects | map(attribute='metadata.name') }}"
  no_log: true
