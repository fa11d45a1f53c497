# An Alertmanager configuration for the alerts of alerts.yaml. Copy the route and the receiver that you need into
# your own configuration, before any route that also matches.
route:
  receiver: discard
  routes:
    - receiver: releasegate-slack
      matchers: ['alertname =~ "Releasegate.+"']
      group_by: [alertname, namespace, deployment]  # one message lists all of a workload's blocking gates
      group_wait: 30s
      group_interval: 2m
      repeat_interval: 12h
      continue: true
    - receiver: releasegate-webhook
      matchers: ['alertname =~ "Releasegate.+"']
      group_by: [alertname, namespace, deployment]
      group_wait: 30s
      group_interval: 2m
      repeat_interval: 12h
      continue: true
receivers:
  - name: discard
  - name: releasegate-slack
    slack_configs:
      - api_url_file: /etc/alertmanager/secrets/releasegate-slack/url  # contains the incoming webhook's URL
        send_resolved: true
        title: &title "[{{ .Status | toUpper }}] {{ .GroupLabels.alertname }}"
        fallback: *title
        # `text` contains users' names. It is excluded from mrkdwn, and Slack's three control characters are
        # escaped, so that a name cannot produce formatting, a mention or a labelled link.
        mrkdwn_in: [pretext]
        text: |-
          {{ range .Alerts -}}
          {{ if eq .Status "resolved" }}Resolved: {{ end -}}
          {{ .Annotations.summary | reReplaceAll "&" "&amp;" | reReplaceAll "<" "&lt;" | reReplaceAll ">" "&gt;" }}
          {{ end -}}
          {{ .CommonAnnotations.runbook | reReplaceAll "&" "&amp;" | reReplaceAll "<" "&lt;" | reReplaceAll ">" "&gt;" }}
  - name: releasegate-webhook
    webhook_configs:
      - url: https://receiver.invalid/releasegate  # replace this
        send_resolved: true
