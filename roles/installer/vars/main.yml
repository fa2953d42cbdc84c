---
installer_report: "{{ __installer_result.report | default([]) }}"
