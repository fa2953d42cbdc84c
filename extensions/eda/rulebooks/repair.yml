---
- name: Repair the cluster
  hosts: all
  execution_strategy: sequential
  sources:
    - operatorless.k8s.changes:
        options: "{{ operatorless_watch | default({}) }}"
  # Actions wait in line behind a run, and one rule would follow a long run with a run for each event.
  # So the first rule only asks for a run, and the second folds the requests that come out of the line together.
  rules:
    - name: Ask for a run
      condition: event.reason is defined
      actions:
        - debug:
            msg: >-
              Run requested by {{ event.reason }}{% for each in event.changes %},
              {{ each.kind }} {{ each.namespace ~ '/' if each.namespace else '' }}{{ each.name }} {{ each.action }}{% endfor %}
        - post_event:
            event: {run: site}

    - name: Run site
      condition: event.run == "site"
      throttle:
        once_after: 1 seconds
        group_by_attributes: [event.run]
      action:
        run_playbook:
          name: operatorless.k8s.site
