---
- name: Report drift, changing nothing
  hosts: "{{ 'operatorless' if 'operatorless' in groups else 'localhost' }}"
  gather_facts: false
  check_mode: true
  vars_files: [vars/main.yml]
  tasks:
    - name: Check the variables
      ansible.builtin.import_tasks: tasks/require_items.yml

    - name: Find out what each item declares
      operatorless.k8s.check_items:
      register: __operatorless_items

    - name: Check each role that has items
      ansible.builtin.include_tasks: tasks/check_role.yml
      loop: "{{ __operatorless_roles }}"
      loop_control:
        loop_var: __operatorless_role

    - name: Report
      vars:
        __operatorless_findings: "{{ __operatorless_reports | combine(__operatorless_unchecked | default({})) }}"
        __operatorless_entries: "{{ __operatorless_findings.values() | flatten }}"
        __operatorless_drift:
          drifted: "{{ __operatorless_entries | selectattr('changed') is any }}"
          failed: "{{ __operatorless_entries | selectattr('failed') is any }}"
          lines: "{{ __operatorless_findings | operatorless.k8s.summary(drift=true) }}"
      block:
        - name: Publish the drift report
          ansible.builtin.set_stats:
            data:
              operatorless_report: "{{ {inventory_hostname: {'drift': __operatorless_drift}} }}"

        - name: Drift report
          ansible.builtin.debug:
            msg: "{{ __operatorless_drift.lines }}"

        - name: Fail if there is drift
          ansible.builtin.fail:
            msg: >-
              {{ inventory_hostname }} {{ 'has drifted' if __operatorless_drift.drifted else 'fails a check' }};
              see the report above.
          when: __operatorless_drift.drifted or __operatorless_drift.failed
