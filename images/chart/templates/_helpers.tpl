{{- define "unwedge.name" -}}
{{- if contains "unwedge" .Release.Name }}{{ .Release.Name | trunc 50 | trimSuffix "-" }}
{{- else }}{{ printf "%s-unwedge" .Release.Name | trunc 50 | trimSuffix "-" }}{{ end }}
{{- end }}

{{- define "unwedge.image" -}}
{{ .Values.image.registry }}/unwedge:{{ .Values.image.tag | default .Chart.AppVersion }}
{{- end }}

{{- define "unwedge.serverImage" -}}
{{ .Values.image.registry }}/kubectl-unwedge:{{ .Values.image.tag | default .Chart.AppVersion }}
{{- end }}

{{/* Each of these takes the root and a component's name, as a list. */}}
{{- define "unwedge.selector" -}}
app.kubernetes.io/name: unwedge
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "unwedge.labels" -}}
{{ include "unwedge.selector" . }}
app.kubernetes.io/version: {{ (first .).Chart.AppVersion | quote }}
unwedge/inject: "false"
{{- end }}

{{- define "unwedge.metadata" -}}
name: {{ include "unwedge.name" (first .) }}-{{ last . }}
namespace: {{ (first .).Release.Namespace | quote }}
labels: {{- include "unwedge.labels" . | nindent 2 }}
{{- end }}

{{- define "unwedge.clusterMetadata" -}}
name: {{ include "unwedge.name" (first .) }}-{{ last . }}
labels: {{- include "unwedge.labels" . | nindent 2 }}
{{- end }}

{{/* Binds the role of a kind and a name to a component's service account. */}}
{{- define "unwedge.binding" -}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ .kind }}, name: {{ include "unwedge.name" .root }}-{{ .role }}}
subjects:
  - {kind: ServiceAccount, name: {{ include "unwedge.name" .root }}-{{ .to }}, namespace: {{ .root.Release.Namespace | quote }}}
{{- end }}

{{/* The restricted Pod Security level. The images name their own user, so OpenShift may choose another. */}}
{{- define "unwedge.restricted" -}}
imagePullPolicy: IfNotPresent
securityContext:
  runAsNonRoot: true
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
  seccompProfile: {type: RuntimeDefault}
{{- end }}

{{- define "unwedge.probes" -}}
readinessProbe: {httpGet: {path: /readyz, port: metrics}, periodSeconds: 2, timeoutSeconds: 5}
livenessProbe: {httpGet: {path: /livez, port: metrics}, timeoutSeconds: 5}
{{- end }}

{{/* Takes the root and a component's values, as a list. */}}
{{- define "unwedge.placement" -}}
nodeSelector: {{ merge (dict "kubernetes.io/os" "linux") ((last .).nodeSelector | default dict) | toJson }}
tolerations: {{ (last .).tolerations | toJson }}
{{- with (first .).Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ . | quote }}
  {{- end }}
{{- end }}
{{- end }}

{{/* One argument, kept from the kubelet's expansion of $(VAR). */}}
{{- define "unwedge.argument" -}}
- {{ replace "$" "$$" . | toJson }}
{{- end }}

{{- define "unwedge.settings" -}}
{{- $own := dict "end-on" .Values.endOn "wedge-timeout" .Values.wedgeTimeout "observe" .Values.observe "image-volume" .Values.imageVolume }}
{{- range $flag, $value := merge (deepCopy .Values.settings) $own }}
{{- if kindIs "bool" $value }}
{{- if $value }}
{{ include "unwedge.argument" (printf "--%s" $flag) }}
{{- end }}
{{- else }}
{{- range kindIs "slice" $value | ternary $value (list $value) }}
{{- if toString . }}
{{ include "unwedge.argument" (printf "--%s=%v" $flag .) }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
