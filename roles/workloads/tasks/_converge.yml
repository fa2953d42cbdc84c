---
# For the collection's playbooks, which go on after a failure in order to sum up.
- name: Converge
  block:
    - name: Apply the workloads
      operatorless.k8s.backing_resources:
        _role: workloads
        _step: converge
      register: __workloads_result
  rescue:
    - name: Report what the failed role has done
      operatorless.k8s.backing_resources:
        _role: workloads
        _step: report
      register: __workloads_result
