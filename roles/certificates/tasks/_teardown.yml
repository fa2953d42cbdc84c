---
# For the collection's playbooks, which go on after a failure in order to sum up.
- name: Remove
  block:
    - name: Remove the certificates, the bundles and the CAs
      operatorless.k8s.certificate_authority:
        _role: certificates
        _step: teardown
      register: __certificates_result
  rescue:
    - name: Report what the failed role has done
      operatorless.k8s.certificate_authority:
        _role: certificates
        _step: report
      register: __certificates_result
