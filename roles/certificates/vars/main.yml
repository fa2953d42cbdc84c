---
certificates_report: "{{ __certificates_result.report | default([]) }}"
