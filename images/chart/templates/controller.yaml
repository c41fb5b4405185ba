{{- if .Values.controller.enabled }}
{{- $self := list . "controller" }}
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "unwedge.metadata" $self | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{- include "unwedge.clusterMetadata" $self | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [list, watch]}
  - {apiGroups: [""], resources: [events], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {{- include "unwedge.clusterMetadata" $self | nindent 2 }}
{{ include "unwedge.binding" (dict "root" . "kind" "ClusterRole" "role" "controller" "to" "controller") }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "unwedge.metadata" $self | nindent 2 }}
spec:
  # An ending stays in its pod's status until the next one, so a restart of the controller loses next to nothing.
  replicas: 1
  selector:
    matchLabels: {{- include "unwedge.selector" $self | nindent 6 }}
  template:
    metadata:
      labels: {{- include "unwedge.labels" $self | nindent 8 }}
    spec:
      serviceAccountName: {{ include "unwedge.name" . }}-controller
      enableServiceLinks: false
      {{- include "unwedge.placement" (list . .Values.controller) | nindent 6 }}
      containers:
        - name: controller
          image: {{ include "unwedge.serverImage" . | quote }}
          {{- include "unwedge.restricted" . | nindent 10 }}
          args: [controller, "--listen=:8080"]
          ports:
            - {name: metrics, containerPort: 8080}
          {{- include "unwedge.probes" . | nindent 10 }}
          resources: {{ .Values.controller.resources | toJson }}
---
apiVersion: v1
kind: Service
metadata: {{- include "unwedge.metadata" $self | nindent 2 }}
spec:
  selector: {{- include "unwedge.selector" $self | nindent 4 }}
  ports:
    - {name: metrics, port: 8080, targetPort: metrics}
{{- end }}
