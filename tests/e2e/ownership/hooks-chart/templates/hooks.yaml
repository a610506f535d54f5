{{- range .Values.hooks }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $.Release.Name }}-{{ . }}
  annotations:
    helm.sh/hook: {{ . }}
  labels:
    app.kubernetes.io/instance: {{ $.Release.Name }}
spec:
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: main
          image: example.invalid/pause
{{- end }}
