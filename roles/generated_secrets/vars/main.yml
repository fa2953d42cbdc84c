---
generated_secrets_report: "{{ __generated_secrets_result.report | default([]) }}"
