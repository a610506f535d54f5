{{- if .Values.aggregateRoles }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: orderly-view
  labels:
    {{- include "orderly.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
rules:
  # Only to read: whoever may write one of these can have objects deleted anywhere.
  - apiGroups: [orderly.dev]
    resources: [ownershiprules, teardownpolicies, teardowns, releaseteardowns, helddeletions]
    verbs: [get, list, watch]
{{- end }}
