---
# The first task's plan, and then the result of each role. Each may have clusters, lines and has_failed.
__operatorless_results: >-
  {{ [__operatorless_plan] + query('ansible.builtin.vars', *__operatorless_plan.result_variables, default={}) }}
__operatorless_lines: "{{ __operatorless_results | map(attribute='lines', default=[]) | flatten }}"
__operatorless_heading: >-
  {{ __operatorless_results | map(attribute='clusters', default=[]) | flatten | unique
     | map('regex_replace', '^', 'cluster ') }}
__operatorless_has_failed: "{{ __operatorless_results | map(attribute='has_failed', default=false) is any }}"

__operatorless_backup_path: "{{ operatorless_backup_dir | default('backups', true) }}/{{ inventory_hostname }}.vault"
