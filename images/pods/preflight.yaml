# An init container checks the settings. The program's image and command stay as they are.
#
# The value below is refused: the init container ends with 78, `kubectl describe pod` shows why, and
# the operator never starts. With "major=1, minor=33" it runs.
apiVersion: v1
kind: Pod
metadata:
  name: unwedge-preflight
spec:
  securityContext:
    runAsNonRoot: true
    seccompProfile: {type: RuntimeDefault}
  initContainers:
    - name: preflight
      image: localhost/unwedge
      imagePullPolicy: IfNotPresent
      args: [check, --require, "STRIMZI_KUBERNETES_VERSION:map"]
      # It sees only its own variables and mounts, so it gets the same as the program.
      env: &settings
        - name: STRIMZI_KUBERNETES_VERSION
          value: "1.33.0"
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: {drop: [ALL]}
  containers:
    - name: operator
      image: localhost/unwedge-demo-app
      imagePullPolicy: IfNotPresent
      env: *settings
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: {drop: [ALL]}
