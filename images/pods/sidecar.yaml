# A sidecar watches a program whose command cannot be changed.
#
# The value below wedges the JVM as it exits. The sidecar logs the cause and kills it, the kubelet
# restarts it, and the sidecar picks up the new process. With "major=1, minor=33" it runs.
apiVersion: v1
kind: Pod
metadata:
  name: unwedge-sidecar
spec:
  shareProcessNamespace: true
  securityContext:
    # The same user and group in both containers, or the sidecar may neither read nor signal the JVM.
    runAsUser: 1001
    runAsGroup: 1001
    runAsNonRoot: true
    seccompProfile: {type: RuntimeDefault}
  containers:
    - name: operator
      image: localhost/unwedge-demo-app
      imagePullPolicy: IfNotPresent
      env:
        - name: STRIMZI_KUBERNETES_VERSION
          value: "1.33.0"
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: {drop: [ALL]}
    - name: unwedge
      image: localhost/unwedge
      imagePullPolicy: IfNotPresent
      args: [watch, --name, java, --stop-timeout, 10s]
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: {drop: [ALL]}
