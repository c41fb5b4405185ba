apiVersion: v1
kind: ServiceAccount
metadata: {{- include "unwedge.metadata" (list . "webhook") | nindent 2 }}
{{- if .Values.pullSecrets.read }}
{{- $binding := include "unwedge.binding" (dict "root" . "kind" "ClusterRole" "role" "pull-secrets" "to" "webhook") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{- include "unwedge.clusterMetadata" (list . "pull-secrets") | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [secrets], resourceNames: {{ .Values.pullSecrets.names | toJson }}, verbs: [get]}
  - {apiGroups: [""], resources: [serviceaccounts], verbs: [get]}
{{- range .Values.pullSecrets.namespaces }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{- include "unwedge.clusterMetadata" (list $ "pull-secrets") | nindent 2 }}
  namespace: {{ . | quote }}
{{ $binding }}
{{- else }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {{- include "unwedge.clusterMetadata" (list . "pull-secrets") | nindent 2 }}
{{ $binding }}
{{- end }}
{{- end }}
