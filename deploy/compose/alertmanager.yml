# Alerts show in the web interface. To be notified, give the receiver an integration, such as the one at the end.
route:
  receiver: on-call
  group_by: [alertname, severity]
  group_wait: 5s
  routes:
    - matchers: ['source = "inferwatch"']
      # Each fault is notified by itself, and again when it turns critical or escalates.
      group_by: [model, fault_id, severity, escalation]
      # An alert that joins a group which was notified already waits this long. The default is 5 minutes.
      group_interval: 5s
      routes:
        - matchers: ['common_cause != ""']
          group_by: [common_cause, severity, escalation]
        - matchers: ['node != ""', 'alertname =~ "engine_stall|target_down|throughput_collapse|cards_withheld"']
          group_by: [cluster, node, node_since, severity, escalation]
        # An alert without this label is a fault of its own.
        - matchers: ['fault_id = ""']
          group_by: [alertname, model, incident_id, severity, escalation]
templates: [slack.tmpl]
receivers:
  - name: on-call
#   slack_configs:
#     - api_url_file: /run/secrets/slack-url
#       send_resolved: true
#       title: '{{ template "inferwatch.slack.title" . }}'
#       title_link: '{{ template "inferwatch.slack.link" . }}'
#       text: '{{ template "inferwatch.slack.text" . }}'
#       color: '{{ template "inferwatch.slack.color" . }}'
#       fallback: '{{ template "inferwatch.slack.title" . }}'
