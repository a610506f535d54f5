{{- define "metadata" -}}
metadata:
  name: {{ .Release.Name }}-hook
  annotations:
    helm.sh/hook: pre-install
  labels:
    app.kubernetes.io/instance: {{ .Release.Name }}
    app.kubernetes.io/managed-by: Helm
{{- end }}
{{- if .Values.resources }}
apiVersion: v1
kind: ServiceAccount
{{ include "metadata" . }}
---
apiVersion: v1
kind: ConfigMap
{{ include "metadata" . }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "metadata" . }}
rules:
  - {apiGroups: [""], resources: [secrets], verbs: [create, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
{{ include "metadata" . }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ .Release.Name }}-hook}
subjects:
  - {kind: ServiceAccount, name: {{ .Release.Name }}-hook}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-kept
  annotations:
    helm.sh/hook: pre-install
    helm.sh/resource-policy: keep
  labels:
    app.kubernetes.io/instance: {{ .Release.Name }}
{{- end }}
