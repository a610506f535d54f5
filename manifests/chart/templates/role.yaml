apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: orderly
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "orderly.labels" . | nindent 4 }}
rules:
  # Make the Lease, and probe the webhook with a dry run. RBAC cannot limit create by name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  # Elect the replica that runs the controllers.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [orderly]
    verbs: [get, update]
  # Make and follow the Secrets that replicas share, and read the tokens of external owners.
  {{- if not .Values.readOnly }}
  # Save copies of deleted objects, and delete those that expire.
  {{- end }}
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, watch, create{{ if not .Values.readOnly }}, delete{{ end }}]
  # Rotate the secret path{{ if eq .Values.tls.mode "self-managed" }} and renew the certificates{{ end }}.
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [orderly-webhook-path{{ if eq .Values.tls.mode "self-managed" }}, orderly-certificates{{ end }}]
    verbs: [update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: orderly
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "orderly.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: orderly
subjects:
  - kind: ServiceAccount
    name: orderly
    namespace: {{ .Release.Namespace | quote }}
