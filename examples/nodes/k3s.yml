---
# Registry trust on k3s. This has not been run on k3s.
# Put the registry's CA in registry-ca.crt, and run: ansible-playbook operatorless.k8s.site -e @k3s.yml

registry_trust_items:
  - namespace: node-ca
    # k3s points its containerd at this folder, under its data directory.
    certs_dirs: [/var/lib/rancher/k3s/agent/etc/containerd/certs.d]
    registries:
      registry.example.org:5000: "{{ lookup('file', lookup('env', 'PWD') ~ '/registry-ca.crt') }}"
