{{- range list "talos-ca" "talos-tls-cert" }}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: {{ $.Release.Name }}-{{ . }}
spec:
  secretName: {{ $.Release.Name }}-{{ . }}
{{- end }}
