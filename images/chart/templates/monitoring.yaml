{{- if .Values.monitoring.prometheusOperator }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata: {{- include "unwedge.metadata" (list . "monitoring") | nindent 2 }}
    {{- range $key, $value := .Values.monitoring.labels }}
    {{ $key | quote }}: {{ $value | quote }}
    {{- end }}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: unwedge, app.kubernetes.io/instance: {{ .Release.Name | quote }}}
  endpoints: [{port: metrics}]
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{- include "unwedge.metadata" (list . "monitoring") | nindent 2 }}
    {{- range $key, $value := .Values.monitoring.labels }}
    {{ $key | quote }}: {{ $value | quote }}
    {{- end }}
spec: {{- .Files.Get "files/alerts.yml" | nindent 2 }}
{{- end }}
{{- if .Values.monitoring.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{- include "unwedge.metadata" (list . "dashboard") | nindent 2 }}
    grafana_dashboard: "1"
data:
  unwedge.json: {{ .Files.Get "files/dashboard.json" | toJson }}
{{- end }}
