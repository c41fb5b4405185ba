apiVersion: v1
kind: ServiceAccount
metadata: {namespace: shop, name: web}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: election, namespace: shop}
rules: [{apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, update]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: election-binding, namespace: shop}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: election}
subjects: [{kind: ServiceAccount, name: web, namespace: shop}]
---
apiVersion: v1
kind: Secret
metadata: {name: login, namespace: shop}
stringData: {password: made-up, token: made-up}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: settings, namespace: shop}
data: {app.conf: "a = 1", mode: fast}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: defaults, namespace: shop}
data: {LEVEL: info}
---
apiVersion: v1
kind: Service
metadata: {name: front, namespace: shop}
spec:
  selector: {app: web, tier: front}
  ports: [{name: www, port: 80, targetPort: http}]
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: door, namespace: shop}
spec:
  defaultBackend: {service: {name: front, port: {number: 80}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: shop, annotations: {owner: shop}}
spec:
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {tier: front, app: web, track: stable}
    spec:
      serviceAccountName: web
      securityContext: {runAsNonRoot: true, runAsUser: 1000}
      volumes:
      - {name: files, configMap: {name: settings}}
      - {name: all, projected: {sources: [{secret: {name: login, items: [{key: token, path: token}]}}]}}
      initContainers:
      - name: prepare
        image: registry.example/prepare:1
        env: [{name: MODE, valueFrom: {configMapKeyRef: {name: settings, key: mode}}}]
        volumeMounts: [{name: files, mountPath: /files}]
      containers:
      - name: app
        image: registry.example/web:1
        args: [--leader-elect, "--health-probe-bind-address=:8081", --workers=4]
        envFrom: [{configMapRef: {name: defaults}}]
        env:
        - {name: PASSWORD, valueFrom: {secretKeyRef: {name: login, key: password}}}
        - {name: COLOUR, value: red}
        ports: [{name: http, containerPort: 8080}, {name: health, containerPort: 8081}]
        livenessProbe: {httpGet: {path: /healthz, port: health}}
        readinessProbe: {tcpSocket: {port: http}}
        resources: {limits: {memory: 512Mi}}
        volumeMounts:
        - {name: files, mountPath: /etc/one.conf, subPath: app.conf}
        - {name: all, mountPath: /all}
