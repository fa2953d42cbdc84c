---
registry_trust_report: "{{ __registry_trust_result.report | default([]) }}"
