{{- /* Whoever may write a mutating webhook can change any object. */}}
{{- if not .Values.readOnly }}
# The server fills in `webhooks`. Shipping the object empty lets an uninstall remove it,
# and leaves an upgrade or a GitOps tool nothing to revert.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: orderly
  labels:
    {{- include "orderly.labels" . | nindent 4 }}
{{- end }}
---
# The server fills in `webhooks`. Shipping the object empty lets an uninstall remove it,
# and leaves an upgrade or a GitOps tool nothing to revert.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: orderly
  labels:
    {{- include "orderly.labels" . | nindent 4 }}
