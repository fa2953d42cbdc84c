---
- name: Remove and report
  block:
    - name: Remove the installer accounts and the manifests, last item first
      operatorless.k8s.backing_resources:
        _role: installer
        _step: teardown
      register: __installer_result
  always:
    - name: Publish the report
      ansible.builtin.set_stats:
        data:
          operatorless_report: "{{ {inventory_hostname: {'installer': installer_report}} }}"
