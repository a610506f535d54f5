apiVersion: batch/v1
kind: Job
metadata:
  name: {{ .Release.Name }}-oidc-bootstrap
  annotations:
    helm.sh/hook: post-install,post-upgrade
  labels:
    app.kubernetes.io/instance: {{ .Release.Name }}
    {{- if .Values.flux }}
    # Flux's post-renderer adds these.
    helm.toolkit.fluxcd.io/name: {{ .Release.Name }}
    helm.toolkit.fluxcd.io/namespace: {{ .Release.Namespace }}
    {{- end }}
spec:
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: bootstrap
          image: example.invalid/pause
