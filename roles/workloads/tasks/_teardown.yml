---
# For the collection's playbooks, which go on after a failure in order to sum up.
- name: Remove
  block:
    - name: Remove the workloads, last item first
      operatorless.k8s.backing_resources:
        _role: workloads
        _step: teardown
      register: __workloads_result
  rescue:
    - name: Report what the failed role has done
      operatorless.k8s.backing_resources:
        _role: workloads
        _step: report
      register: __workloads_result
