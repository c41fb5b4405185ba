image:
  # Where `unwedge` and `kubectl-unwedge` are, as images/build names them. Every node must be able to pull
  # `unwedge` with no pull secret, or hold it already: see prePull.
  registry: localhost
  # The chart's appVersion if empty.
  tag: ""
  # Secrets in this namespace, for the chart's own pods.
  pullSecrets: []

# What is wrapped. A pod or a namespace opts in with the label unwedge/inject: "true", and out with "false".
namespaces:
  # Wrap every namespace that has not opted out.
  all: false
  # kube-system is always left alone.
  exclude: []

# Settings of every wrapped container. A pod's annotations, such as unwedge/end-on, go ahead of them.
# The signs that end a program, such as [deadlock, failed-exit] or [all]. With none, only a proof does.
endOn: []
# How long a proof or a sign must hold. It is 60s if empty.
wedgeTimeout: ""
# Log what would be ended, and end nothing.
observe: false
# Any other flag of unwedge, without its dashes, as in {log-format: json, allow: [env-placeholder]}.
settings: {}

# Mount unwedge's image as a volume, in place of the init container that copies it. It needs
# Kubernetes' ImageVolume feature, and containerd 2.1 or CRI-O 1.31 on every node.
imageVolume: false

# Keep unwedge's image on every node, so that a wrapped pod starts while the registry is down.
prePull:
  enabled: true
  tolerations: [{operator: Exists}]

# How the webhook learns what an image runs.
registries:
  # Connect only to these, such as [docker.io, "*.docker.com", registry.example:5000/team]. To any if empty.
  # List the hosts to which a registry refers for its tokens and blobs too.
  allow: []
  # Ask a mirror in place of a registry, as in {docker.io: mirror.example/hub}.
  mirrors: {}
  # The PEM certificates of a private CA.
  ca: ""
  # A kubernetes.io/dockerconfigjson Secret in this namespace, with credentials that every node has too.
  credentialsSecret: ""
  # The text of a lock from `kubectl unwedge lock`. Its images are never looked up.
  lock: ""

# A pod's own pull secrets. Without them, a container whose image needs a password is wrapped only if it has a `command`.
pullSecrets:
  # Let the webhook get a Secret by name. It can never list or watch them.
  read: false
  # Only in these namespaces. In all if empty.
  namespaces: []
  # Only Secrets of these names. Any if empty.
  names: []

webhook:
  replicas: 2
  # The API server gives up after this long, and starts the pod unwrapped. The webhook answers well before.
  timeoutSeconds: 5
  resources:
    requests: {cpu: 20m, memory: 48Mi}
    limits: {memory: 192Mi}
  # Further variables, such as HTTPS_PROXY.
  env: []
  nodeSelector: {}
  tolerations: []
  priorityClassName: ""

certificate:
  # With no cert-manager, the webhook makes and renews a certificate of its own.
  certManager: false
  # cert-manager's issuer. The chart makes a self-signed one if this is empty.
  issuerRef: {}

controller:
  enabled: true
  resources:
    requests: {cpu: 10m, memory: 48Mi}
    limits: {memory: 256Mi}
  nodeSelector: {}
  tolerations: []

monitoring:
  # A ServiceMonitor and a PrometheusRule, for the Prometheus operator.
  prometheusOperator: false
  # The labels by which your Prometheus selects those.
  labels: {}
  # A ConfigMap that Grafana's sidecar loads.
  dashboard: false
