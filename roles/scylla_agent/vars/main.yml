---
scylla_agent_report: "{{ __scylla_agent_result.report | default([]) }}"
