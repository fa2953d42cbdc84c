---
- name: Remove and report
  block:
    - name: Remove the certificates, the bundles and the CAs
      operatorless.k8s.certificate_authority:
        _role: certificates
        _step: teardown
      register: __certificates_result
  always:
    - name: Publish the report
      ansible.builtin.set_stats:
        data:
          operatorless_report: "{{ {inventory_hostname: {'certificates': certificates_report}} }}"
