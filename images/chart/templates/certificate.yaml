{{- $name := include "unwedge.name" . }}
{{- if .Values.certificate.certManager }}
{{- if not .Values.certificate.issuerRef }}
apiVersion: cert-manager.io/v1
kind: Issuer
metadata: {{- include "unwedge.metadata" (list . "tls") | nindent 2 }}
spec:
  selfSigned: {}
---
{{- end }}
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {{- include "unwedge.metadata" (list . "tls") | nindent 2 }}
spec:
  secretName: {{ $name }}-tls
  commonName: unwedge
  dnsNames: [{{ $name }}-webhook.{{ .Release.Namespace }}.svc]
  issuerRef: {{ .Values.certificate.issuerRef | default (dict "name" (printf "%s-tls" $name)) | toJson }}
{{- else }}
# The webhook fills it. As it is there already, the webhook needs no right to create a Secret.
apiVersion: v1
kind: Secret
metadata: {{- include "unwedge.metadata" (list . "tls") | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{- include "unwedge.metadata" (list . "tls") | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [secrets], resourceNames: [{{ $name }}-tls], verbs: [get, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{- include "unwedge.metadata" (list . "tls") | nindent 2 }}
{{ include "unwedge.binding" (dict "root" . "kind" "Role" "role" "tls" "to" "webhook") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{- include "unwedge.clusterMetadata" (list . "tls") | nindent 2 }}
rules:
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [{{ $name }}-webhook]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {{- include "unwedge.clusterMetadata" (list . "tls") | nindent 2 }}
{{ include "unwedge.binding" (dict "root" . "kind" "ClusterRole" "role" "tls" "to" "webhook") }}
{{- end }}
