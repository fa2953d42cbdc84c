---
cluster_access_report: "{{ __cluster_access_result.report | default([]) }}"
