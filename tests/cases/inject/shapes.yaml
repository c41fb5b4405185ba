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
                        # and this
                        - sh
                        - -c
                        - |+
                            echo "$(NAME)"
                            # not a comment

                    name: app
                    image: >-
                        example/app
                    env: [] # none yet
                        # a stray comment
            volumes:
            initContainers: ~
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: flow}
spec: {jobTemplate: {spec: {template: {spec: {containers: [{name: app, image: app, command: [ run ], env: null}], volumes: [ ]}}}}}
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
      - {name: unwedge-install, image: other, command: [prepare]}
      containers:
      - &first
        name: first
        image: app
        command: [one]
        env: &env
        - name: A
          value: b
        volumeMounts:
        - {name: unwedge, mountPath: /.unwedge}
      - name: second
        image: app
        command: [
          "two", # a comment
          "three",
          ]
        env: *env
      - name: third
        <<: *first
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
        containers:
        - name: app
          image: app
          args: [serve]
- {apiVersion: batch/v1, kind: Job, metadata: {name: aliased}, spec: {template: *template}}
---
apiVersion: v1
kind: Pod
metadata:
  name: last
spec:
  containers:
  - name: app
    image: app
    command:
    - run
    env:
