---
# For the collection's playbooks, which go on after a failure in order to sum up.
- name: Converge
  block:
    - name: Apply the namespaces, the installer accounts and the manifests
      operatorless.k8s.backing_resources:
        _role: installer
        _step: converge
      register: __installer_result
  rescue:
    - name: Report what the failed role has done
      operatorless.k8s.backing_resources:
        _role: installer
        _step: report
      register: __installer_result
