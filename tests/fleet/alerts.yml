# For `promtool test rules`.
rule_files: [../../images/chart/files/alerts.yml]
evaluation_interval: 1m
tests:
  # A workload's first ending, a quiet spell, and a second ending.
  - interval: 1m
    input_series:
      - series: 'unwedge_endings_total{pod_namespace="shop", workload="Deployment/web", pod_container="app", outcome="unhealthy"}'
        values: "_x19 1x40 2x20"
    alert_rule_test:
      - {eval_time: 15m, alertname: ContainerEndedWithACause}
      - eval_time: 21m
        alertname: ContainerEndedWithACause
        exp_alerts: &ended
          - exp_labels: {severity: warning, pod_namespace: shop, workload: Deployment/web, pod_container: app, outcome: unhealthy}
            exp_annotations:
              summary: "shop: Deployment/web was ended (unhealthy)"
              description: "`kubectl unwedge why -n shop` has the cause"
      - {eval_time: 50m, alertname: ContainerEndedWithACause}
      - {eval_time: 65m, alertname: ContainerEndedWithACause, exp_alerts: *ended}
  # A webhook whose look-ups fail and whose certificate runs out, and which then goes away.
  - interval: 1m
    input_series:
      - {series: 'unwedge_webhook_lookups_total{result="failed"}', values: "0+1x70"}
      - {series: unwedge_webhook_certificate_expiry_seconds, values: "86400x70"}
    alert_rule_test:
      - {eval_time: 65m, alertname: UnwedgeWebhookIsDown}
      - eval_time: 65m
        alertname: UnwedgeCannotLookUpImages
        exp_alerts:
          - exp_labels: {severity: info}
            exp_annotations: {summary: "Containers start unwrapped, since their images cannot be looked up; the webhook's log says why"}
      - eval_time: 65m
        alertname: UnwedgeCertificateExpires
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "The webhook's certificate has not been renewed, and expires within a week"}
      - eval_time: 90m
        alertname: UnwedgeWebhookIsDown
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "No replica of the webhook answers, so new pods start unwrapped"}
