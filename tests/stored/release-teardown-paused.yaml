apiVersion: orderly.dev/v1alpha1
kind: ReleaseTeardown
metadata:
  name: shop.db-b2b3d2a3
  annotations:
    orderly.dev/client-check: '{"asked":"2026-12-01T10:05:00Z"}'
spec:
  namespace: {name: shop, uid: e6ec96a1-f45e-4d43-83dc-73248309066c}
  release: {name: db, uid: b2b3d2a3-c0c5-4795-a79b-0e101ebcb748}
  requestedAt: "2026-12-01T10:00:00Z"
  requester: {username: ann}
status:
  phase: Draining
  resumedAt: "2026-12-01T10:03:00Z"
  pausedAt: "2026-12-01T10:05:02Z"
  abandonedCount: 1
  abandoned:
    - {apiVersion: example.com/v1, kind: Database, name: main, uid: d1, finalizers: [example.com/cleanup],
       by: ann, reason: removed by hand, removed: true, byHand: true}
---
apiVersion: v1
kind: Secret
metadata:
  name: sh.helm.release.v1.db.v1
  namespace: shop
  labels: {owner: helm, name: db, status: uninstalling}
  annotations:
    orderly.dev/uninstaller: '{"by":"ann","at":"2026-12-01T10:00:00Z"}'
