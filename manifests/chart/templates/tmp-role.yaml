apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: orderly-tmp}
rules:
  - {apiGroups: [orderly.dev], resources: [helddeletions], verbs: [get, list, watch, create, patch, delete]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: orderly-tmp}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: orderly-tmp}
subjects: [{kind: ServiceAccount, name: orderly, namespace: {{ .Release.Namespace | quote }}}]
