---
- name: Converge and report
  block:
    - name: Keep the CAs, their bundles and their certificates
      operatorless.k8s.certificate_authority:
        _role: certificates
        _step: converge
      register: __certificates_result
  always:
    - name: Publish the report
      ansible.builtin.set_stats:
        data:
          operatorless_report: "{{ {inventory_hostname: {'certificates': certificates_report}} }}"
