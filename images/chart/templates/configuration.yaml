{{- $name := include "unwedge.name" . }}
{{- $in := dict "key" "unwedge/inject" "operator" "In" "values" (list "true") }}
{{- $notOut := dict "key" "unwedge/inject" "operator" "NotIn" "values" (list "false") }}
{{- $silent := dict "key" "unwedge/inject" "operator" "NotIn" "values" (list "true" "false") }}
{{- /* Each is the selector of namespaces and that of pods. No pod meets both pairs. */}}
{{- $selectors := dict "namespaces" (list $in $notOut) "pods" (list $silent $in) }}
{{- if .Values.namespaces.all }}
{{- $selectors = dict "namespaces" (list $notOut $notOut) }}
{{- end }}
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {{- include "unwedge.clusterMetadata" (list . "webhook") | nindent 2 }}
  annotations:
    # `kubectl unwedge explain` takes the image of its ephemeral container from here.
    unwedge/image: {{ include "unwedge.image" . | quote }}
    {{- if .Values.certificate.certManager }}
    cert-manager.io/inject-ca-from: {{ .Release.Namespace }}/{{ $name }}-tls
    {{- end }}
webhooks:
  {{- range $kind, $selector := $selectors }}
  - name: {{ $kind }}.inject.unwedge.invalid
    admissionReviewVersions: [v1]
    failurePolicy: Ignore
    sideEffects: None
    # Another injector may add a container after us.
    reinvocationPolicy: IfNeeded
    timeoutSeconds: {{ $.Values.webhook.timeoutSeconds }}
    clientConfig:
      service: {name: {{ $name }}-webhook, namespace: {{ $.Release.Namespace | quote }}, path: /mutate}
    rules:
      - {operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [pods], scope: Namespaced}
    namespaceSelector:
      matchExpressions:
        - {{ first $selector | toJson }}
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: {{ append $.Values.namespaces.exclude "kube-system" | toJson }}
    objectSelector:
      matchExpressions:
        - {{ last $selector | toJson }}
  {{- end }}
