---
cosmos_nodes_report: "{{ __cosmos_nodes_result.report | default([]) }}"
