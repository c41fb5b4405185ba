# unwedge is the image's ENTRYPOINT, and the pod configures it by env alone.
#
# The value below wedges the JVM as it exits. The container ends with 122 and is restarted, and
# `kubectl describe pod` shows the cause. With "major=1, minor=33" it runs.
apiVersion: v1
kind: Pod
metadata:
  name: unwedge-entrypoint
spec:
  securityContext:
    runAsNonRoot: true
    seccompProfile: {type: RuntimeDefault}
  containers:
    - name: operator
      image: localhost/unwedge-demo
      imagePullPolicy: IfNotPresent
      env:
        - name: STRIMZI_KUBERNETES_VERSION
          value: "1.33.0"
        # Less than terminationGracePeriodSeconds, which is 30 by default.
        - name: UNWEDGE_STOP_TIMEOUT
          value: 10s
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: {drop: [ALL]}
