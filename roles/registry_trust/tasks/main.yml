---
- name: Converge and report
  block:
    - name: Put the CAs on the nodes
      operatorless.k8s.node_ca_daemonset:
        _role: registry_trust
        _step: converge
      register: __registry_trust_result
  always:
    - name: Publish the report
      ansible.builtin.set_stats:
        data:
          operatorless_report: "{{ {inventory_hostname: {'registry_trust': registry_trust_report}} }}"
