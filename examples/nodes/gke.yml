---
# Registry trust on GKE. This has not been run on GKE.
# Put the registry's CA in registry-ca.crt, and run: ansible-playbook operatorless.k8s.site -e @gke.yml

# Outside kube-system, GKE admits pods of the class system-cluster-critical only where a quota covers that class.
installer_items:
  - name: node-ca-quota
    namespace: node-ca
    manifests:
      - apiVersion: v1
        kind: Namespace
        metadata:
          name: node-ca
          labels: {pod-security.kubernetes.io/enforce: privileged}
      - apiVersion: v1
        kind: ResourceQuota
        metadata: {name: critical-pods}
        spec:
          hard: {pods: "15000"}
          scopeSelector:
            matchExpressions:
              - {scopeName: PriorityClass, operator: In, values: [system-cluster-critical]}

registry_trust_items:
  - namespace: node-ca
    registries:
      registry.example.org:5000: "{{ lookup('file', lookup('env', 'PWD') ~ '/registry-ca.crt') }}"
