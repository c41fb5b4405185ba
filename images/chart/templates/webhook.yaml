{{- $name := include "unwedge.name" . }}
{{- $self := list . "webhook" }}
{{- $registries := .Values.registries }}
apiVersion: v1
kind: ConfigMap
metadata: {{- include "unwedge.metadata" $self | nindent 2 }}
data:
  ca.pem: {{ $registries.ca | toJson }}
  lock: {{ $registries.lock | toJson }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "unwedge.metadata" $self | nindent 2 }}
spec:
  replicas: {{ .Values.webhook.replicas }}
  selector:
    matchLabels: {{- include "unwedge.selector" $self | nindent 6 }}
  template:
    metadata:
      labels: {{- include "unwedge.labels" $self | nindent 8 }}
      annotations:
        unwedge.checksum/files: {{ list $registries.ca $registries.lock | toJson | sha256sum | quote }}
    spec:
      serviceAccountName: {{ $name }}-webhook
      enableServiceLinks: false
      {{- include "unwedge.placement" (list . .Values.webhook) | nindent 6 }}
      {{- with .Values.webhook.priorityClassName }}
      priorityClassName: {{ . | quote }}
      {{- end }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "unwedge.selector" $self | nindent 14 }}
      containers:
        - name: webhook
          image: {{ include "unwedge.serverImage" . | quote }}
          {{- include "unwedge.restricted" . | nindent 10 }}
          args:
            - webhook
            - --listen=:8443
            - --status-listen=:8080
            - {{ printf "--image=%s" (include "unwedge.image" .) | quote }}
            {{- if .Values.certificate.certManager }}
            - --tls-cert=/tls/tls.crt
            - --tls-key=/tls/tls.key
            {{- else }}
            - --tls-secret={{ $name }}-tls
            - --webhook-configuration={{ $name }}-webhook
            {{- end }}
            {{- if not .Values.pullSecrets.read }}
            - --no-pull-secrets
            {{- end }}
            {{- if $registries.ca }}
            - --registry-ca=/config/ca.pem
            {{- end }}
            {{- if $registries.lock }}
            - --lock=/config/lock
            {{- end }}
            {{- range $registries.allow }}
            - {{ printf "--allow-registry=%s" . | quote }}
            {{- end }}
            {{- range $registry, $mirror := $registries.mirrors }}
            - {{ printf "--registry-mirror=%s=%s" $registry $mirror | quote }}
            {{- end }}
            {{- include "unwedge.settings" . | indent 12 }}
          env:
            - {name: DOCKER_CONFIG, value: /credentials}
            {{- range .Values.webhook.env }}
            - {{ toJson . }}
            {{- end }}
          ports:
            - {name: https, containerPort: 8443}
            - {name: metrics, containerPort: 8080}
          {{- include "unwedge.probes" . | nindent 10 }}
          resources: {{ .Values.webhook.resources | toJson }}
          volumeMounts:
            - {name: config, mountPath: /config, readOnly: true}
            {{- if .Values.certificate.certManager }}
            - {name: tls, mountPath: /tls, readOnly: true}
            {{- end }}
            {{- if $registries.credentialsSecret }}
            - {name: credentials, mountPath: /credentials, readOnly: true}
            {{- end }}
      volumes:
        - {name: config, configMap: {name: {{ $name }}-webhook}}
        {{- if .Values.certificate.certManager }}
        - {name: tls, secret: {secretName: {{ $name }}-tls}}
        {{- end }}
        {{- with $registries.credentialsSecret }}
        - name: credentials
          secret: {secretName: {{ . | quote }}, items: [{key: .dockerconfigjson, path: config.json}]}
        {{- end }}
---
apiVersion: v1
kind: Service
metadata: {{- include "unwedge.metadata" $self | nindent 2 }}
spec:
  selector: {{- include "unwedge.selector" $self | nindent 4 }}
  ports:
    - {name: https, port: 443, targetPort: https}
    - {name: metrics, port: 8080, targetPort: metrics}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "unwedge.metadata" $self | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "unwedge.selector" $self | nindent 6 }}
