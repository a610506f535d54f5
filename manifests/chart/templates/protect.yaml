{{- /* The API server enforces this itself, so it holds while Orderly is down. */}}
{{- if include "orderly.drains" . }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: orderly-protect
  labels:
    {{- include "orderly.labels" . | nindent 4 }}
spec:
  # A fault here must not stop every DELETE in the cluster.
  failurePolicy: Ignore
  matchConstraints:
    resourceRules:
      - apiGroups: ["*"]
        apiVersions: ["*"]
        resources: ["*"]
        operations: [DELETE]
  matchConditions:
    - name: protected
      expression: oldObject != null && 'orderly.dev/protect' in oldObject.metadata.?annotations.orValue({})
  variables:
    - name: reason
      expression: oldObject.metadata.annotations['orderly.dev/protect']
    - name: target
      expression: >-
        ('namespace' in dyn(oldObject.metadata) ? '-n ' + dyn(oldObject.metadata)['namespace'] + ' ' : '') + request.resource.resource
        + (request.resource.group == '' ? '' : '.' + request.resource.group) + '/' + oldObject.metadata.name
  validations:
    # A Terminating namespace must be able to empty. Kubernetes copies a workload's annotations to its revisions.
    - reason: Forbidden
      expression: >-
        has(oldObject.metadata.deletionTimestamp)
        || namespaceObject != null && has(namespaceObject.metadata.deletionTimestamp)
        || request.resource.group == 'apps' && request.resource.resource in ['replicasets', 'controllerrevisions']
        && has(oldObject.metadata.ownerReferences)
      message: It is protected. To lift that, remove the annotation orderly.dev/protect
      messageExpression: >-
        request.kind.kind + '/' + oldObject.metadata.name + ' is protected: '
        + (variables.reason.matches('^\\PC{0,200}$') ? '"' + variables.reason + '"' : 'see its annotation')
        + '. To lift that: kubectl annotate ' + variables.target + ' orderly.dev/protect-'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: orderly-protect
  labels:
    {{- include "orderly.labels" . | nindent 4 }}
spec:
  policyName: orderly-protect
  validationActions: [Deny]
{{- end }}
