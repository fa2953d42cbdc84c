---
- name: Report drift, changing nothing
  hosts: "{{ 'operatorless' if 'operatorless' in groups else 'localhost' }}"
  gather_facts: false
  check_mode: true
  strategy: free # noqa: run-once[play]
  tags: [always]
  vars_files: [vars/main.yml]
  vars:
    __operatorless_playbook: drift
    __operatorless_drift:
      drifted: "{{ __operatorless_results | map(attribute='changed', default=false) is any }}"
      failed: "{{ __operatorless_has_failed }}"
      expiring: "{{ __operatorless_results | map(attribute='is_expiring', default=false) is any }}"
      lines: "{{ __operatorless_lines }}"
  tasks:
    - name: Check the variables
      operatorless.k8s.check_items:
        playbook: drift
      register: __operatorless_plan

    - name: Check each role that has items
      ansible.builtin.include_role:
        name: operatorless.k8s.{{ __operatorless_role }}
        tasks_from: converge
        public: true
        rolespec_validate: false
      loop: "{{ __operatorless_plan.roles }}"
      loop_control:
        loop_var: __operatorless_role

    - name: Publish the drift report
      ansible.builtin.set_stats:
        data:
          operatorless_report: "{{ {inventory_hostname: {'drift': __operatorless_drift}} }}"

    - name: Drift report
      ansible.builtin.debug:
        msg: "{{ __operatorless_heading + __operatorless_lines }}"

    - name: Fail if there is drift
      ansible.builtin.fail:
        msg: >-
          {{ inventory_hostname }} {{ 'has drifted' if __operatorless_drift.drifted else 'fails a check'
          if __operatorless_drift.failed else 'has a credential that is pending, held back or about to expire' }};
          see the report above.
      when: >-
        __operatorless_drift.drifted or __operatorless_drift.failed
        or (__operatorless_drift.expiring and __operatorless_plan.on_expiry | default(false))
