apiVersion: v1
items:
- apiVersion: orderly.dev/v1alpha1
  kind: Teardown
  metadata:
    annotations:
      orderly.dev/first-stage: Widget/store
    creationTimestamp: "2026-12-30T08:17:43Z"
    generation: 1
    labels:
      orderly.dev/namespace: before-0020
    name: before-0020-641c7465
    resourceVersion: "482"
    uid: 1591c84d-6f02-4f91-ae2a-b856f6c45134
  spec:
    namespace:
      name: before-0020
      uid: 641c7465-8df6-42ea-8d53-257c2ee90003
    propagationPolicy: Background
    requestedAt: "2026-12-30T08:17:43.552167541Z"
    requester:
      groups:
      - system:masters
      - system:authenticated
      uid: admin-uid
      username: admin
  status:
    abandonEntriesApplied: 0
    abandonedCount: 0
    blockedCount: 0
    deleted:
    - apiVersion: test.orderly.dev/v1
      count: 1
      kind: Widget
      names:
      - store
    fewestRemaining: 1
    lastProgressAt: "2026-12-30T08:17:43.886334181Z"
    message: waiting for Widget/store (1 object to go)
    nextStep:
      at: "2026-12-30T08:27:43.886334181Z"
      count: 0
      objects: []
      step: Evict
    phase: Draining
    preexisting:
    - 1a743fba-d747-4bd3-8f99-d1449629a9c7
    recreations: 0
    remaining: 1
    resources:
    - widgets.test.orderly.dev
    unfinished: 0
kind: List
metadata:
  resourceVersion: ""
