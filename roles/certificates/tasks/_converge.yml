---
# For the collection's playbooks, which go on after a failure in order to sum up.
- name: Converge
  block:
    - name: Keep the CAs, their bundles and their certificates
      operatorless.k8s.certificate_authority:
        _role: certificates
        _step: converge
      register: __certificates_result
  rescue:
    - name: Report what the failed role has done
      operatorless.k8s.certificate_authority:
        _role: certificates
        _step: report
      register: __certificates_result
