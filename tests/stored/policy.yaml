apiVersion: orderly.dev/v1alpha1
kind: TeardownPolicy
metadata: {name: every-field}
spec:
  namespaceSelector: {matchExpressions: [{key: tier, operator: Exists}]}
  waves:
    - [{group: kafka.strimzi.io, kind: KafkaTopic}]
    - [{group: kafka.strimzi.io, kind: "*"}, {group: "", kind: Service}]
  references:
    - from: {group: redhatcop.redhat.io, kind: KubernetesAuthEngineRole}
      path: spec.policies[]
      to: {group: redhatcop.redhat.io, kind: Policy}
      toPath: spec.name
  blockedAfter: 5m
  evictAfter: 20m
  handOverAfter: 6h
  staleFinalizers: [example.com/retired]
status:
  observedGeneration: 1
  conditions:
    - {type: Ready, status: "True", reason: Active, message: in force, lastTransitionTime: "2026-12-01T10:00:00Z"}
