---
workloads_report: "{{ __workloads_result.report | default([]) }}"
