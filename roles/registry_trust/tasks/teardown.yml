---
- name: Remove and report
  block:
    - name: Withdraw the CAs from the nodes
      operatorless.k8s.node_ca_daemonset:
        _role: registry_trust
        _step: teardown
      register: __registry_trust_result
  always:
    - name: Publish the report
      ansible.builtin.set_stats:
        data:
          operatorless_report: "{{ {inventory_hostname: {'registry_trust': registry_trust_report}} }}"
