# Prometheus alerts on the metrics of the webhook and the controller.
groups:
  - name: unwedge-cluster
    rules:
      # A series begins at 1 with a workload's first ending, and `increase` alone would miss that one.
      - alert: ContainerEndedWithACause
        expr: >-
          sum by (pod_namespace, workload, pod_container, outcome) (
            increase(unwedge_endings_total[15m]) > 0
            or unwedge_endings_total unless unwedge_endings_total offset 15m
          )
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.pod_namespace }}: {{ $labels.workload }} was ended ({{ $labels.outcome }})"
          description: "`kubectl unwedge why -n {{ $labels.pod_namespace }}` has the cause"
      - alert: UnwedgeCannotLookUpImages
        expr: sum(increase(unwedge_webhook_lookups_total{result!="found"}[15m])) > 0
        for: 30m
        labels:
          severity: info
        annotations:
          summary: "Containers start unwrapped, since their images cannot be looked up; the webhook's log says why"
      - alert: UnwedgeWebhookIsDown
        expr: absent(unwedge_webhook_certificate_expiry_seconds)
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "No replica of the webhook answers, so new pods start unwrapped"
      - alert: UnwedgeCertificateExpires
        expr: min(unwedge_webhook_certificate_expiry_seconds > 0) - time() < 7 * 86400
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: "The webhook's certificate has not been renewed, and expires within a week"
