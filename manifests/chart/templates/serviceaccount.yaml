apiVersion: v1
kind: ServiceAccount
metadata:
  name: orderly
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "orderly.labels" . | nindent 4 }}
# Only a Pod that asks for the token gets it.
automountServiceAccountToken: false
