apiVersion: v1
kind: Pod
metadata:
  name: p
spec:
  containers:
  - command:
    - /.unwedge/unwedge
    - --
    - /entry
    env:
    - name: UNWEDGE_POLICY_TOML
      value: |
        [stop]
        # A comment.
        timeout = "5s"
    image: app
    name: app
    volumeMounts:
    - mountPath: /.unwedge
      name: unwedge
      readOnly: true
    - mountPath: /token
      name: token
  initContainers:
  - command:
    - /unwedge
    - install
    - /.unwedge
    env:
    - name: UNWEDGE_INJECTION
      value: '{"version":1,"volume":"unwedge","program":"/.unwedge/unwedge","was":{"initContainers":"absent","volumes":"absent"},"containers":{"app":{"env":["UNWEDGE_POLICY_TOML"],"entrypoint":["/entry"],"was":{"command":"absent","env":"absent","volumeMounts":"absent"}}}}'
    image: localhost/unwedge
    name: unwedge-install
    resources: {}
    terminationMessagePolicy: File
    volumeMounts:
    - mountPath: /.unwedge
      name: unwedge
    - mountPath: /token
      name: token
  volumes:
  - emptyDir: {}
    name: unwedge
  - name: token
    projected: {}
