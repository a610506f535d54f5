apiVersion: orderly.dev/v1alpha1
kind: ReleaseTeardown
metadata:
  name: shop.db-7c1f0e52
  labels: {orderly.dev/namespace: shop, orderly.dev/release: db}
spec:
  release: {name: db, uid: 7c1f0e52-3b0a-4c57-9d0e-5f6a1b2c3d4e}
  namespace: {name: shop, uid: 0b5e9c1a-8f2d-4e63-a1b7-9c8d7e6f5a4b}
  requester: {username: pipeline, groups: [system:authenticated]}
  requestedAt: "2026-12-01T10:00:00Z"
  propagationPolicy: Background
status:
  phase: Blocked
  blockedCount: 1
  blockedResources:
    - {apiVersion: example.com/v1, kind: Database, name: main, namespace: tenant, since: "2026-12-01T10:00:01Z", reason: no error}
