{{- $rbac := .Values.rbac -}}
{{- $drains := include "orderly.drains" . -}}
{{- if and $drains (eq $rbac.scope "listed") -}}
{{- fail "rbac.scope=listed needs teardown=off or teardown=observe: a drain deletes objects of any kind" -}}
{{- end -}}
{{- if and (eq $rbac.scope "all") (or $rbac.matched $rbac.owners) -}}
{{- fail "rbac.matched and rbac.owners narrow nothing until rbac.scope=listed" -}}
{{- end -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: orderly
  labels:
    {{- include "orderly.labels" . | nindent 4 }}
rules:
  {{- if eq $rbac.scope "all" }}
  # A rule may name any kind, and a namespace may hold any kind.
  - apiGroups: ["*"]
    resources: ["*"]
    verbs: [get, list, watch]
  {{- if not .Values.readOnly }}
  # Adopt and collect what rules match.
  {{- if $drains }}
  # Label a namespace, drain it, and remove abandoned finalizers.
  {{- end }}
  - apiGroups: {{ $rbac.writableGroups | default (list "*") | toJson }}
    resources: ["*"]
    verbs: [patch, delete]
  {{- if and $drains $rbac.writableGroups }}
  # Note on a record that a client is waiting.
  - apiGroups: [orderly.dev]
    resources: [teardowns, releaseteardowns, helddeletions]
    verbs: [patch]
  {{- end }}
  {{- end }}
  {{- else }}
  {{- range $rbac.matched }}
  # Adopt and collect what rules match.
  - apiGroups: {{ toJson .apiGroups }}
    resources: {{ toJson .resources }}
    verbs: [get, list, watch{{ if not $.Values.readOnly }}, patch, delete{{ end }}]
  {{- end }}
  {{- range $rbac.owners }}
  # Look up owners, and notice when they come and go.
  - apiGroups: {{ toJson .apiGroups }}
    resources: {{ toJson .resources }}
    verbs: [get, list, watch]
  {{- end }}
  # Follow rules, policies and records.
  - apiGroups: [orderly.dev]
    resources: [ownershiprules, teardownpolicies, teardowns, releaseteardowns, helddeletions]
    verbs: [get, list, watch]
  # Evaluate namespace selectors.
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get, list, watch]
  # Notice when a kind is installed or stops being served.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [get, list, watch]
  - apiGroups: [apiregistration.k8s.io]
    resources: [apiservices]
    verbs: [get, list, watch]
  # Notice when the registration is changed.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    verbs: [get, list, watch]
  # The collector never deletes what one of these still names.
  - apiGroups: [""]
    resources: [pods, podtemplates, replicationcontrollers, serviceaccounts]
    verbs: [get, list, watch]
  - apiGroups: [apps, batch]
    resources: ["*"]
    verbs: [get, list, watch]
  - apiGroups: [networking.k8s.io]
    resources: [ingresses]
    verbs: [get, list, watch]
  # Nor what one of these names, from outside its namespace.
  - apiGroups: ["", networking.k8s.io, rbac.authorization.k8s.io, storage.k8s.io]
    resources: [persistentvolumes, ingressclasses, rolebindings, clusterrolebindings, storageclasses]
    verbs: [list, watch]
  # Give no reference to a Secret that moves with a Cluster API cluster.
  - apiGroups: [cluster.x-k8s.io]
    resources: [clusters]
    verbs: [get, list, watch]
  {{- if eq (include "orderly.teardown" .) "observe" }}
  # Say what a namespace that is being deleted still holds.
  - apiGroups: ["*"]
    resources: ["*"]
    verbs: [list]
  {{- end }}
  {{- end }}
  # Register the webhooks, and remove them at an uninstall. No create: a server that is stopping cannot undo an uninstall.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [{{ if not .Values.readOnly }}mutatingwebhookconfigurations, {{ end }}validatingwebhookconfigurations]
    resourceNames: [orderly]
    verbs: [patch{{ if not (or .Values.readOnly .Values.keepReferences) }}, delete{{ end }}]
  # Report readiness, counts and progress.
  - apiGroups: [orderly.dev]
    resources: [ownershiprules/status, teardownpolicies/status, teardowns/status, releaseteardowns/status]
    verbs: [patch, update]
  # Leave a record of each deletion where the namespace's users can read it.
  - apiGroups: ["", events.k8s.io]
    resources: [events]
    verbs: [create]
  {{- if .Values.crds.upgrade }}
  # Upgrade Orderly's own CRDs at start, which Helm does not do.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames:
      - ownershiprules.orderly.dev
      - teardownpolicies.orderly.dev
      - teardowns.orderly.dev
      - releaseteardowns.orderly.dev
      - helddeletions.orderly.dev
    verbs: [create, patch]
  {{- end }}
  {{- if $drains }}
  # Open the record of a teardown or of a held DELETE, and remove it when it has served.
  - apiGroups: [orderly.dev]
    resources: [teardowns, releaseteardowns, helddeletions]
    verbs: [create, delete]
  {{- end }}
  {{- if not (has (toString .Values.teardown) (list "off" "false")) }}
  # Ask which workloads are operators, and what a requester may delete or be warned of.
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
  {{- end }}
  {{- if or (and $drains (include "orderly.uninstalls" .)) (and (eq $rbac.scope "all") (not .Values.readOnly) (dig "helm-hooks" "enabled" false .Values.presets)) }}
  # Label the RBAC that a cleanup needs, and track that of Helm hooks.
  # Kubernetes takes any edit of a role or a binding for a new grant.
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [roles, clusterroles]
    verbs: [bind, escalate]
  {{- end }}
  {{- if and $drains .Values.impersonate }}
  # Send each DELETE as the requester where other admission may see it, so that nothing is deleted
  # for someone who would be refused. This right equals cluster-admin.
  - apiGroups: [""]
    resources: [users, groups, serviceaccounts]
    verbs: [impersonate]
  # The requester's UID and extras. RBAC has no narrower way to say "any extra".
  - apiGroups: [authentication.k8s.io]
    resources: ["*"]
    verbs: [impersonate]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: orderly
  labels:
    {{- include "orderly.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: orderly
subjects:
  - kind: ServiceAccount
    name: orderly
    namespace: {{ .Release.Namespace | quote }}
