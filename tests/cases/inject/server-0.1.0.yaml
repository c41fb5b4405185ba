apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  template:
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
          value: '{"version":1,"volume":"unwedge","program":"/.unwedge/unwedge","was":{"initContainers":"absent","volumes":"absent"},"containers":{"web":{"env":["UNWEDGE_LISTEN","UNWEDGE_STOP_TIMEOUT"],"was":{"env":"absent","volumeMounts":"absent"}},"proxy":{"env":["UNWEDGE_LISTEN","UNWEDGE_STOP_TIMEOUT"],"entrypoint":["/proxy"],"was":{"command":"absent","env":"absent","volumeMounts":"absent"}}}}'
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
        resources:
          requests:
            cpu: 4
            memory: "8Gi"
          limits:
            cpu: 4
            memory: "8Gi"
      containers:
      - name: web
        image: example/web
        env:
        - name: UNWEDGE_LISTEN
          value: ":9090"
        - name: UNWEDGE_STOP_TIMEOUT
          value: "27s"
        volumeMounts:
        - name: unwedge
          mountPath: /.unwedge
          readOnly: true
        command: ["/.unwedge/unwedge", "--", web, serve]
        terminationMessagePath: /tmp/last-words
        resources:
          requests: {cpu: 4, memory: 8Gi}
          limits: {cpu: 4, memory: 8Gi}
      - name: proxy
        image: example/proxy
        command:
        - /.unwedge/unwedge
        - "--"
        - /proxy
        env:
        - name: UNWEDGE_LISTEN
          value: ":9090"
        - name: UNWEDGE_STOP_TIMEOUT
          value: "27s"
        volumeMounts:
        - name: unwedge
          mountPath: /.unwedge
          readOnly: true
        args: [--upstream, web]
