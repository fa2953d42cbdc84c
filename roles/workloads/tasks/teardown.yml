---
- name: Remove and report
  block:
    - name: Remove the workloads, last item first
      operatorless.k8s.backing_resources:
        _role: workloads
        _step: teardown
      register: __workloads_result
  always:
    - name: Publish the report
      ansible.builtin.set_stats:
        data:
          operatorless_report: "{{ {inventory_hostname: {'workloads': workloads_report}} }}"
