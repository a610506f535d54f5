{{- range $kind := list "ConfigMap" "ServiceAccount" }}
{{- range $.Values.names }}
---
apiVersion: v1
kind: {{ $kind }}
metadata:
  name: {{ . }}
  {{- with $.Values.namespace }}
  namespace: {{ . }}
  {{- end }}
  annotations:
    helm.sh/hook: pre-install
  labels:
    app.kubernetes.io/instance: {{ $.Release.Name }}
{{- end }}
{{- end }}
