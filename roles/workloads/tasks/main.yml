---
- name: Converge and report
  block:
    - name: Apply the workloads
      operatorless.k8s.backing_resources:
        _role: workloads
        _step: converge
      register: __workloads_result
  always:
    - name: Publish the report
      ansible.builtin.set_stats:
        data:
          operatorless_report: "{{ {inventory_hostname: {'workloads': workloads_report}} }}"
