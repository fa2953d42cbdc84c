---
# For the collection's playbooks, which go on after a failure in order to sum up.
- name: Converge
  block:
    - name: Put the CAs on the nodes
      operatorless.k8s.node_ca_daemonset:
        _role: registry_trust
        _step: converge
      register: __registry_trust_result
  rescue:
    - name: Report what the failed role has done
      operatorless.k8s.node_ca_daemonset:
        _role: registry_trust
        _step: report
      register: __registry_trust_result
