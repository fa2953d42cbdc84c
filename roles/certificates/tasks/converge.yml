---
- name: Keep the CAs, their bundles and their certificates
  operatorless.k8s.certificate_authority:
    _role: converge
  register: __certificates_result
