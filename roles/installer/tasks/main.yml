---
- name: Converge and report
  block:
    - name: Apply the namespace, the installer account and the manifests
      operatorless.k8s.backing_resources:
        _site:
          items: "{{ __operatorless_items.footprints | default([]) }}"
          label: installer_items[{{ __installer_index }}]
      module_defaults:
        operatorless.k8s.backing_resources: "{{ __installer_options }}"
      loop: "{{ range(installer_items | length) | list }}"
      loop_control:
        loop_var: __installer_index
        label: "{{ __installer_label }}"
      register: __installer_result
  always:
    - name: Publish the report
      ansible.builtin.set_stats:
        data:
          operatorless_report: "{{ {inventory_hostname: {'installer': installer_report}} }}"
