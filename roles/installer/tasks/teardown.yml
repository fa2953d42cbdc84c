---
- name: Remove and report
  block:
    - name: Remove the installer account and the manifests, last item first
      operatorless.k8s.backing_resources:
        state: withdrawn
        _earlier_removals: "{{ __installer_earlier_removals }}"
      module_defaults:
        operatorless.k8s.backing_resources: "{{ __installer_options }}"
      loop: "{{ range(installer_items | length) | reverse | list }}"
      loop_control:
        loop_var: __installer_index
        label: "{{ __installer_label }}"
      register: __installer_result
  always:
    - name: Publish the report
      ansible.builtin.set_stats:
        data:
          operatorless_report: "{{ {inventory_hostname: {'installer': installer_report}} }}"
