apiVersion: orderly.dev/v1alpha1
kind: Teardown
metadata:
  name: shop-0a1b2c3d
  labels: {orderly.dev/namespace: shop}
spec:
  namespace: {name: shop, uid: 0a1b2c3d-0000-4000-8000-000000000000}
  requester: {username: deployer, uid: "7", groups: ["system:authenticated"], extra: {scopes: [all]}}
  requestedAt: "2026-12-01T10:00:00.25Z"
  warnings: [namespace shop hosts APIService v1.example.com]
  abandon:
    - {reason: the account is closed, group: example.com, kind: Bucket, name: logs, finalizer: example.com/empty, by: admin}
  action: HandOver
  actionReason: nothing left needs credentials
  actionBy: admin
status:
  phase: Blocked
  message: blocked by Bucket/media
  remaining: 2
  fewestRemaining: 2
  lastProgressAt: "2026-12-01T10:00:05Z"
  blockedCount: 1
  blockedResources:
    - apiVersion: example.com/v1
      kind: Bucket
      name: media
      finalizers: [example.com/empty]
      since: "2026-12-01T10:00:01Z"
      reason: "Ready=False: not empty"
      waitingBehind: [Secret/cloud]
      waitingBehindCount: 1
  deleting: [{apiVersion: v1, kind: Secret, name: cloud, uid: s1}]
  deleted: [{apiVersion: example.com/v1, kind: Bucket, count: 3, names: [logs, media, old]}]
  abandonedCount: 2
  abandoned:
    - {apiVersion: example.com/v1, kind: Bucket, name: logs, uid: b1, finalizers: [example.com/empty], by: admin, reason: the account is closed, removed: true}
  abandonedEarlier:
    - {apiVersion: example.com/v1, kind: Bucket, finalizers: [example.com/retired], by: TeardownPolicy/every-field, reason: listed in staleFinalizers, count: 1, names: [old]}
  abandonEntriesApplied: 1
  unseen: [v1beta1.metrics.k8s.io]
  unfinished: 2
  resources: [buckets.example.com, secrets]
  grantsAtRisk: [r1]
  evictedAt: "2026-12-01T10:20:05Z"
  releasedAt: "2026-12-01T11:00:00Z"
  completedAt: "2026-12-01T11:05:00Z"
