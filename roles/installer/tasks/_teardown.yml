---
# For the collection's playbooks, which go on after a failure in order to sum up.
- name: Remove
  block:
    - name: Remove the installer accounts and the manifests, last item first
      operatorless.k8s.backing_resources:
        _role: installer
        _step: teardown
      register: __installer_result
  rescue:
    - name: Report what the failed role has done
      operatorless.k8s.backing_resources:
        _role: installer
        _step: report
      register: __installer_result
