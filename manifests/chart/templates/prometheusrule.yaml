{{- $rule := .Values.monitoring.prometheusRule -}}
{{- if $rule.enabled -}}
{{- $runbook := "docs/runbook.md" -}}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: orderly
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "orderly.labelsWith" (list . $rule.labels) | nindent 4 }}
spec:
  {{- .Files.Get "monitoring/alerts.yaml" | required "monitoring/alerts.yaml is missing from the chart" | replace $runbook ($rule.runbookUrl | default $runbook) | trim | nindent 2 }}
{{- end }}
