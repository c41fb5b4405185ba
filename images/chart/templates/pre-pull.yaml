{{- if .Values.prePull.enabled }}
{{- $self := list . "image" }}
# A wrapped pod cannot start without unwedge's image. The kubelet never removes the image of a running container.
apiVersion: apps/v1
kind: DaemonSet
metadata: {{- include "unwedge.metadata" $self | nindent 2 }}
spec:
  selector:
    matchLabels: {{- include "unwedge.selector" $self | nindent 6 }}
  updateStrategy:
    rollingUpdate: {maxUnavailable: 100%}
  template:
    metadata:
      labels: {{- include "unwedge.labels" $self | nindent 8 }}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      {{- include "unwedge.placement" (list . .Values.prePull) | nindent 6 }}
      containers:
        - name: image
          image: {{ include "unwedge.image" . | quote }}
          {{- include "unwedge.restricted" . | nindent 10 }}
          # It waits for a file that never comes.
          args: ["--wait-for=file:///never", --wait-timeout=never, --probe-interval=1h, --termination-log=/dev/null, --, /never]
          resources:
            requests: {cpu: 1m, memory: 16Mi}
            limits: {memory: 32Mi}
{{- end }}
