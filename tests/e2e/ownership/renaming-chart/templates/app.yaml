apiVersion: v1
kind: Secret
metadata:
  name: db
  annotations:
    orderly.dev/owner: deployment/{{ .Values.name }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Values.name }}
spec:
  replicas: 0
  selector:
    matchLabels: {app: {{ .Values.name }}}
  template:
    metadata:
      labels: {app: {{ .Values.name }}}
    spec:
      containers:
        - {name: main, image: example.invalid/pause}
