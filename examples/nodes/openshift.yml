---
# Registry trust on OpenShift. This has not been run on OpenShift.
# Put the registry's CA in registry-ca.crt, and run: ansible-playbook operatorless.k8s.site -e @openshift.yml

# The pods' account must be allowed to use the privileged SCC.
installer_items:
  - name: node-ca-scc
    namespace: node-ca
    manifests:
      - apiVersion: v1
        kind: Namespace
        metadata:
          name: node-ca
          labels: {pod-security.kubernetes.io/enforce: privileged}
          # Without this, the cluster's default node selector keeps the pods off some nodes.
          annotations: {openshift.io/node-selector: ""}
      - apiVersion: rbac.authorization.k8s.io/v1
        kind: Role
        metadata: {name: use-privileged-scc}
        rules:
          - apiGroups: [security.openshift.io]
            resources: [securitycontextconstraints]
            resourceNames: [privileged]
            verbs: [use]
      - apiVersion: rbac.authorization.k8s.io/v1
        kind: RoleBinding
        metadata: {name: use-privileged-scc}
        roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: use-privileged-scc}
        subjects:
          - {kind: ServiceAccount, name: node-ca, namespace: node-ca}

registry_trust_items:
  - namespace: node-ca
    privileged: true
    # CRI-O's folders, in the order in which it tries them.
    certs_dirs: [/etc/containers/certs.d, /etc/docker/certs.d]
    registries:
      registry.example.org:5000: "{{ lookup('file', lookup('env', 'PWD') ~ '/registry-ca.crt') }}"
