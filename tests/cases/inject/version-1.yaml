# Made-up test input: the ways in which a workload may be written.
apiVersion: v1
kind: ConfigMap
metadata: {name: untouched}
data: {containers: "none"}
--- # indented lists, comments, block scalars
apiVersion: apps/v1
kind: Deployment
metadata:
    name: indented
spec:
    template:
        spec:
            # The application.
            containers:
                -   command:   # keep this
                        - /.unwedge/unwedge
                        - "--"
                        # and this
                        - sh
                        - -c
                        - |+
                            echo "$(NAME)"
                            # not a comment

                    name: app
                    image: >-
                        example/app
                    volumeMounts:
                        - name: unwedge
                          mountPath: /.unwedge
                          readOnly: true
                    env: # none yet
                        - name: UNWEDGE_POLICY_TOML
                          value: |
                              # Ours.
                              [env.PORT]
                              type = "port"

                              [fatal]
                              log = 'gave up$'
                        - name: UNWEDGE_STOP_TIMEOUT
                          value: "27s"
                        # a stray comment
            volumes:
                - name: unwedge
                  emptyDir: {}
            initContainers:
                - name: unwedge-install
                  image: example/unwedge:1
                  imagePullPolicy: IfNotPresent
                  command:
                      - /unwedge
                      - install
                      - /.unwedge
                  env:
                      - name: UNWEDGE_INJECTION
                        value: '{"version":1,"volume":"unwedge","program":"/.unwedge/unwedge","was":{"initContainers":{"empty":" ~"},"volumes":{"empty":""}},"containers":{"app":{"env":["UNWEDGE_POLICY_TOML","UNWEDGE_STOP_TIMEOUT"],"was":{"env":{"empty":" []"},"volumeMounts":"absent"}}}}'
                  securityContext:
                      allowPrivilegeEscalation: false
                      capabilities:
                          drop:
                              - ALL
                      readOnlyRootFilesystem: true
                      runAsNonRoot: true
                      seccompProfile:
                          type: RuntimeDefault
                  volumeMounts:
                      - name: unwedge
                        mountPath: /.unwedge
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: flow}
spec: {jobTemplate: {spec: {template: {spec: {containers: [{name: app, image: app, "volumeMounts": [{"name": "unwedge", "mountPath": "/.unwedge", "readOnly": true}], command: [ "/.unwedge/unwedge", "--", run ], env: [{"name": "UNWEDGE_POLICY_TOML", "value": "# Ours.\n[env.PORT]\ntype = \"port\"\n\n[fatal]\nlog = 'gave up$'\n"}, {"name": "UNWEDGE_STOP_TIMEOUT", "value": "27s"}]}], "initContainers": [{"name": "unwedge-install", "image": "example/unwedge:1", "imagePullPolicy": "IfNotPresent", "command": ["/unwedge", "install", "/.unwedge"], "env": [{"name": "UNWEDGE_INJECTION", "value": "{\"version\":1,\"volume\":\"unwedge\",\"program\":\"/.unwedge/unwedge\",\"was\":{\"initContainers\":\"absent\",\"volumes\":{\"empty\":\" [ ]\"}},\"containers\":{\"app\":{\"env\":[\"UNWEDGE_POLICY_TOML\",\"UNWEDGE_STOP_TIMEOUT\"],\"was\":{\"env\":{\"empty\":\" null\"},\"volumeMounts\":\"absent\"}}}}"}], "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}, "readOnlyRootFilesystem": true, "runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}}, "volumeMounts": [{"name": "unwedge", "mountPath": "/.unwedge"}]}], volumes: [{"name": "unwedge", "emptyDir": {}}]}}}}}
...
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: anchors
spec:
  template:
    spec:
      initContainers:
      - name: unwedge-install-2
        image: example/unwedge:1
        imagePullPolicy: IfNotPresent
        command:
        - /unwedge
        - install
        - /.unwedge-2
        env:
        - name: UNWEDGE_INJECTION
          value: '{"version":1,"volume":"unwedge-2","program":"/.unwedge-2/unwedge","was":{"volumes":"absent"},"containers":{"first":{"env":["UNWEDGE_POLICY_TOML","UNWEDGE_STOP_TIMEOUT"]},"second":{"env":["UNWEDGE_POLICY_TOML","UNWEDGE_STOP_TIMEOUT"],"was":{"env":{"alias":" *env"},"volumeMounts":"absent"}},"third":{"env":["UNWEDGE_POLICY_TOML","UNWEDGE_STOP_TIMEOUT"],"was":{"command":"merged","env":"merged","volumeMounts":"merged"}}}}'
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop:
            - ALL
          readOnlyRootFilesystem: true
          runAsNonRoot: true
          seccompProfile:
            type: RuntimeDefault
        volumeMounts:
        - name: unwedge-2
          mountPath: /.unwedge-2
      - {name: unwedge-install, image: other, command: [prepare]}
      volumes:
      - name: unwedge-2
        emptyDir: {}
      containers:
      - &first
        name: first
        image: app
        command: ["/.unwedge-2/unwedge", "--", one]
        env: &env
        - name: UNWEDGE_POLICY_TOML
          value: |
            # Ours.
            [env.PORT]
            type = "port"

            [fatal]
            log = 'gave up$'
        - name: UNWEDGE_STOP_TIMEOUT
          value: "27s"
        - name: A
          value: b
        volumeMounts:
        - name: unwedge-2
          mountPath: /.unwedge-2
          readOnly: true
        - {name: unwedge, mountPath: /.unwedge}
      - name: second
        image: app
        volumeMounts:
        - name: unwedge-2
          mountPath: /.unwedge-2
          readOnly: true
        command: [
          "/.unwedge-2/unwedge",
          "--",
          "two", # a comment
          "three",
          ]
        env:
        - name: UNWEDGE_POLICY_TOML
          value: |
            # Ours.
            [env.PORT]
            type = "port"

            [fatal]
            log = 'gave up$'
        - name: UNWEDGE_STOP_TIMEOUT
          value: "27s"
        - name: A
          value: b
      - name: third
        <<: *first
        command:
        - /.unwedge-2/unwedge
        - "--"
        - one
        env:
        - name: UNWEDGE_POLICY_TOML
          value: |
            # Ours.
            [env.PORT]
            type = "port"

            [fatal]
            log = 'gave up$'
        - name: UNWEDGE_STOP_TIMEOUT
          value: "27s"
        - name: A
          value: b
        volumeMounts:
        - name: unwedge-2
          mountPath: /.unwedge-2
          readOnly: true
        - name: unwedge
          mountPath: /.unwedge
---
apiVersion: v1
kind: List
items:
- apiVersion: apps/v1
  kind: DaemonSet
  metadata: {name: listed}
  spec:
    template: &template
      spec:
        volumes:
        - name: unwedge
          emptyDir: {}
        initContainers:
        - name: unwedge-install
          image: example/unwedge:1
          imagePullPolicy: IfNotPresent
          command:
          - /unwedge
          - install
          - /.unwedge
          env:
          - name: UNWEDGE_INJECTION
            value: '{"version":1,"volume":"unwedge","program":"/.unwedge/unwedge","was":{"initContainers":"absent","volumes":"absent"},"containers":{"app":{"env":["UNWEDGE_POLICY_TOML","UNWEDGE_STOP_TIMEOUT"],"entrypoint":["/entry"],"was":{"command":"absent","env":"absent","volumeMounts":"absent"}}}}'
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
              - ALL
            readOnlyRootFilesystem: true
            runAsNonRoot: true
            seccompProfile:
              type: RuntimeDefault
          volumeMounts:
          - name: unwedge
            mountPath: /.unwedge
        containers:
        - name: app
          image: app
          command:
          - /.unwedge/unwedge
          - "--"
          - /entry
          env:
          - name: UNWEDGE_POLICY_TOML
            value: |
              # Ours.
              [env.PORT]
              type = "port"

              [fatal]
              log = 'gave up$'
          - name: UNWEDGE_STOP_TIMEOUT
            value: "27s"
          volumeMounts:
          - name: unwedge
            mountPath: /.unwedge
            readOnly: true
          args: [serve]
- {apiVersion: batch/v1, kind: Job, metadata: {name: aliased}, spec: {template: *template}}
---
apiVersion: v1
kind: Pod
metadata:
  name: last
spec:
  volumes:
  - name: unwedge
    emptyDir: {}
  initContainers:
  - name: unwedge-install
    image: example/unwedge:1
    imagePullPolicy: IfNotPresent
    command:
    - /unwedge
    - install
    - /.unwedge
    env:
    - name: UNWEDGE_INJECTION
      value: '{"version":1,"volume":"unwedge","program":"/.unwedge/unwedge","was":{"initContainers":"absent","volumes":"absent"},"containers":{"app":{"env":["UNWEDGE_POLICY_TOML","UNWEDGE_STOP_TIMEOUT"],"was":{"env":{"empty":""},"volumeMounts":"absent"}}}}'
    securityContext:
      allowPrivilegeEscalation: false
      capabilities:
        drop:
        - ALL
      readOnlyRootFilesystem: true
      runAsNonRoot: true
      seccompProfile:
        type: RuntimeDefault
    volumeMounts:
    - name: unwedge
      mountPath: /.unwedge
  containers:
  - name: app
    image: app
    volumeMounts:
    - name: unwedge
      mountPath: /.unwedge
      readOnly: true
    command:
    - /.unwedge/unwedge
    - "--"
    - run
    env:
    - name: UNWEDGE_POLICY_TOML
      value: |
        # Ours.
        [env.PORT]
        type = "port"

        [fatal]
        log = 'gave up$'
    - name: UNWEDGE_STOP_TIMEOUT
      value: "27s"
