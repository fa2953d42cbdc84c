---
- name: Converge and report
  block:
    - name: Converge
      ansible.builtin.import_tasks: converge.yml
  always:
    - name: Publish the report
      ansible.builtin.set_stats:
        data:
          operatorless_report: "{{ {inventory_hostname: {'certificates': certificates_report}} }}"
