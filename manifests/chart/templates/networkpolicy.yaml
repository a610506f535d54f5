{{- $policy := .Values.networkPolicy -}}
{{- if $policy.enabled -}}
{{- if not $policy.webhookFrom -}}
{{- fail "networkPolicy.webhookFrom is required: list the peers from which the API server's calls arrive" -}}
{{- end -}}
{{- if and .Values.monitoring.serviceMonitor.enabled (not $policy.metricsFrom) -}}
{{- fail "networkPolicy.metricsFrom is required with a ServiceMonitor: list the peers from which Prometheus scrapes" -}}
{{- end -}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: orderly
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "orderly.labels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels:
      {{- include "orderly.selector" . | nindent 6 }}
  policyTypes: [Ingress{{ if $policy.egress }}, Egress{{ end }}]
  ingress:
    - ports:
        - port: {{ .Values.ports.webhook }}
          protocol: TCP
      from:
        {{- toYaml $policy.webhookFrom | nindent 8 }}
    {{- with $policy.metricsFrom }}
    - ports:
        - port: {{ $.Values.ports.admin }}
          protocol: TCP
      from:
        {{- toYaml . | nindent 8 }}
    {{- end }}
  {{- with $policy.egress }}
  egress:
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}
