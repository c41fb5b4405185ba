apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  template:
    spec:
      containers:
      - name: web
        image: example/web
        command: [web, serve]
        terminationMessagePath: /tmp/last-words
        resources:
          requests: {cpu: 4, memory: 8Gi}
          limits: {cpu: 4, memory: 8Gi}
      - name: proxy
        image: example/proxy
        args: [--upstream, web]
