{{- /* RBAC cannot limit a patch to some fields, and takes a GET of pods/exec for a read. */}}
{{- if or .Values.confine .Values.readOnly }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: orderly
  labels:
    {{- include "orderly.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: ["*"]
        apiVersions: ["*"]
        resources: ["*/*"]
        operations: [CREATE, UPDATE, DELETE, CONNECT]
  matchConditions:
    - name: by-orderly
      expression: request.userInfo.?username.orValue('') == 'system:serviceaccount:{{ .Release.Namespace }}:orderly'
  variables:
    - name: home
      expression: request.?namespace.orValue('')
    - name: resource
      expression: request.resource.resource + '.' + request.resource.group
    - name: isOwn
      expression: >-
        request.resource.group == 'orderly.dev'
        || variables.home == '{{ .Release.Namespace }}' && variables.resource in ['secrets.', 'leases.coordination.k8s.io']
        || variables.resource.endsWith('webhookconfigurations.admissionregistration.k8s.io') && request.?name.orValue('') == 'orderly'
        || variables.resource == 'customresourcedefinitions.apiextensions.k8s.io' && request.?name.orValue('').endsWith('.orderly.dev')
    - name: isEdit
      expression: request.operation == 'UPDATE' && !variables.isOwn
    # A drain that stalls takes people's access away, as a Terminating namespace would.
    - name: revokes
      expression: >-
        variables.isEdit && variables.resource == 'rolebindings.rbac.authorization.k8s.io'
        && 'orderly.dev/draining' in namespaceObject.metadata.?labels.orValue({})
        && dyn(object).?subjects.orValue([]).all(subject, subject in dyn(oldObject).?subjects.orValue([]))
    # So that `kubectl apply` writes a held object, which calls off its DELETE.
    - name: forgetsApply
      expression: >-
        'orderly.dev/held' in oldObject.metadata.?labels.orValue({})
        && ['labels', 'annotations'].all(field,
          !('kubectl.kubernetes.io/last-applied-configuration' in dyn(object.metadata)[?field].orValue({})))
    # Such as the label on a controller in kube-system that a cleanup needs. Only as the requester can Orderly delete it.
    - name: holds
      expression: >-
        {{ .Values.impersonate }} && variables.isEdit && [object, oldObject].exists(it, 'orderly.dev/held-for' in it.metadata.?annotations.orValue({}))
        && ['finalizers', 'ownerReferences'].all(field, dyn(object.metadata)[?field] == dyn(oldObject.metadata)[?field])
        && [[object, oldObject], [oldObject, object]].all(pair, ['labels', 'annotations'].all(field,
          dyn(pair[0].metadata)[?field].orValue({}).all(key,
            key.startsWith('orderly.dev/held') || key == 'kubectl.kubernetes.io/last-applied-configuration'
            || dyn(pair[1].metadata)[?field][?key] == dyn(pair[0].metadata)[?field][?key])))
  validations:
    - message: Orderly may not connect to Pods, Services or nodes
      reason: Forbidden
      expression: request.operation != 'CONNECT'
    - message: Orderly may create only Events and its own kinds
      reason: Forbidden
      expression: >-
        request.operation != 'CREATE' || variables.isOwn || request.resource.resource == 'events'
        || request.resource.group in ['authentication.k8s.io', 'authorization.k8s.io']
    # An owner reference that points at nothing deletes an object too.
    - message: Orderly may only hold objects in a system namespace
      reason: Forbidden
      expression: >-
        request.operation == 'CREATE' || request.?dryRun.orValue(false) && request.operation != 'DELETE'
        || !(variables.home in ['kube-system', 'kube-public', 'kube-node-lease']) || variables.holds
    - message: Orderly may change only an object's metadata
      reason: Forbidden
      expression: >-
        !variables.isEdit || variables.revokes || request.?subResource.orValue('') == ''
        && dyn(object).all(field, field == 'metadata' || field in dyn(oldObject) && dyn(object)[field] == dyn(oldObject)[field])
        && dyn(oldObject).all(field, field in dyn(object))
    {{- range list "labels" "annotations" }}
    - message: Orderly may change only {{ . }} that begin with orderly.dev/
      reason: Forbidden
      expression: >-
        !variables.isEdit || [[object, oldObject], [oldObject, object]].all(pair,
          pair[0].metadata.?{{ . }}.orValue({}).all(key,
            key.startsWith('orderly.dev/') || variables.forgetsApply && key == 'kubectl.kubernetes.io/last-applied-configuration'
            || pair[1].metadata.?{{ . }}[?key] == pair[0].metadata.?{{ . }}[?key]))
    {{- end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: orderly
  labels:
    {{- include "orderly.labels" . | nindent 4 }}
spec:
  policyName: orderly
  validationActions: [Deny]
{{- end }}
