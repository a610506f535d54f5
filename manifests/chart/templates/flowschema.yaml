# By default Orderly shares a priority level with every other ServiceAccount. A DELETE under review keeps its seat
# there, and a large list can wait for that seat, with the review's own reads and the Lease queued behind it.
# So these small requests go to the level of Kubernetes' own controllers. Lists and all other writes stay where they were.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: orderly
  labels:
    {{- include "orderly.labels" . | nindent 4 }}
spec:
  priorityLevelConfiguration:
    name: workload-high
  matchingPrecedence: 1000
  distinguisherMethod:
    type: ByUser
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount:
            name: orderly
            namespace: {{ .Release.Namespace | quote }}
      resourceRules:
        - apiGroups: ["*"]
          resources: ["*"]
          verbs: [get]
          clusterScope: true
          namespaces: ["*"]
        - apiGroups: [coordination.k8s.io]
          resources: [leases]
          verbs: [create, update]
          namespaces: [{{ .Release.Namespace | quote }}]
