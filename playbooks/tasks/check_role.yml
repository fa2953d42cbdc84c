---
- name: Check one role, so that its failure hides no other's findings
  block:
    - name: Run the role
      ansible.builtin.include_role:
        name: operatorless.k8s.{{ __operatorless_role }}
        public: true
  rescue:
    - name: Note a failure that is not in the role's report, such as an invalid variable
      ansible.builtin.set_fact:
        __operatorless_unchecked: >-
          {{ __operatorless_unchecked | default({})
             | combine({__operatorless_role: [ansible_failed_result | combine({'failed': true})] | operatorless.k8s.report}) }}
      when: __operatorless_reports[__operatorless_role] | selectattr('failed') is not any
