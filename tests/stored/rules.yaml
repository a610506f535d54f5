apiVersion: orderly.dev/v1alpha1
kind: OwnershipRule
metadata: {name: every-field, generation: 3}
spec:
  match:
    kinds: [{apiVersion: v1, kind: Secret}]
    namespaceSelector: {matchLabels: {tier: tenant}}
    objectSelector: {matchExpressions: [{key: skip, operator: NotIn, values: ["true"]}]}
    name: (?P<job>scan-.+)-regcred
    labels: {app: .+}
    annotations: {id: "[0-9]+"}
  owners:
    - object: {apiVersion: batch/v1, kind: Job, name: $(job), namespace: $(namespace), track: true}
    - object: {apiVersion: apps/v1, kind: Deployment, labels: {app: "$(label:app)"}}
    - declared: {}
    - requester: {kind: Job}
    - helmRelease: {name: "$(label:app)", namespace: releases}
    - usedBy: {}
    - external:
        url: https://awx.example/api/v2/credentials/$(annotation:id)/
        canaryUrl: https://awx.example/api/v2/me/
        tokenSecretRef: {name: awx, key: token}
        interval: 5m
  mode: Deny
  exempt: {users: [ci], groups: [admins]}
  failurePolicy: Ignore
  collect: {ownerGoneFor: 90s, neverOwnedFor: 1h30m, maxPerHour: 50}
status:
  observedGeneration: 3
  conditions:
    - {type: Ready, status: "False", reason: Halted, message: halted, lastTransitionTime: "2026-12-01T10:00:00Z"}
  owned: 4
  ownerless: 3
  unknown: 2
  collected: 50
  budget: {generation: 3, halted: true, spent: [{at: "2026-12-01T10:00:00Z", count: 50}]}
