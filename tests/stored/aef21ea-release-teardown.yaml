apiVersion: v1
items:
- apiVersion: orderly.dev/v1alpha1
  kind: ReleaseTeardown
  metadata:
    creationTimestamp: "2026-12-30T08:17:45Z"
    generation: 1
    labels:
      orderly.dev/namespace: shop-0024
      orderly.dev/release: db
    name: shop-0024.db-b2b3d2a3
    resourceVersion: "484"
    uid: b6d08730-0d36-49bf-a63c-6b1c432a41ec
  spec:
    namespace:
      name: shop-0024
      uid: e6ec96a1-f45e-4d43-83dc-73248309066c
    propagationPolicy: Background
    release:
      name: db
      uid: b2b3d2a3-c0c5-4795-a79b-0e101ebcb748
    requestedAt: "2026-12-30T08:17:45.005474579Z"
    requester:
      groups:
      - system:masters
      - system:authenticated
      uid: admin-uid
      username: admin
  status:
    abandonEntriesApplied: 0
    abandonedCount: 0
    blockedCount: 1
    blockedResources:
    - apiVersion: test.orderly.dev/v1
      finalizers:
      - test.orderly.dev/cleanup
      kind: Widget
      name: db
      reason: 'its operator seems to be down: no running Pod has the ServiceAccount
        shop-0024/operator (Pod/operator-588568898f-bcdr4 is Pending)'
      since: "2026-12-30T08:17:45Z"
      waitingBehind: []
      waitingBehindCount: 0
    deleted:
    - apiVersion: test.orderly.dev/v1
      count: 1
      kind: Widget
      names:
      - db
    fewestRemaining: 1
    lastProgressAt: "2026-12-30T08:17:45.210500884Z"
    message: 'blocked by Widget/db: its operator seems to be down: no running Pod
      has the ServiceAccount shop-0024/operator (Pod/operator-588568898f-bcdr4 is
      Pending)'
    nextStep:
      at: "2026-12-30T08:27:45.210500884Z"
      count: 1
      objects:
      - Service/operator
      step: Evict
    phase: Blocked
    recreations: 0
    remaining: 1
    resources:
    - widgets.test.orderly.dev
    unfinished: 0
kind: List
metadata:
  resourceVersion: ""
