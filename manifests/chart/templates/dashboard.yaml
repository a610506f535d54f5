{{- if .Values.monitoring.dashboard.enabled -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: orderly-dashboard
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "orderly.labelsWith" (list . .Values.monitoring.dashboard.labels) | nindent 4 }}
data:
  orderly.json: |
    {{- .Files.Get "monitoring/dashboard.json" | required "monitoring/dashboard.json is missing from the chart" | trim | nindent 4 }}
{{- end }}
