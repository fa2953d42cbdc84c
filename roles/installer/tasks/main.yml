---
- name: Converge and report
  block:
    - name: Apply the namespaces, the installer accounts and the manifests
      operatorless.k8s.backing_resources:
        _role: installer
        _step: converge
      register: __installer_result
  always:
    - name: Publish the report
      ansible.builtin.set_stats:
        data:
          operatorless_report: "{{ {inventory_hostname: {'installer': installer_report}} }}"
