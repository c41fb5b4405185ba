- id: unwedge
  name: unwedge check
  description: Checks config files and Kubernetes manifests
  entry: unwedge check --lenient
  language: rust
  files: '\.(ya?ml|json|toml|properties|env|hocon)$|(^|/)(application|reference)\.conf$'
  exclude: '(^|/)templates/'
  # A container may refer to a ConfigMap in another file.
  require_serial: true
