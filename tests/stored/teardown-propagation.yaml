apiVersion: orderly.dev/v1alpha1
kind: Teardown
metadata: {name: shop-0a1b2c3d}
spec:
  namespace: {name: shop, uid: 0a1b2c3d-0000-4000-8000-000000000000}
  requester: {username: deployer}
  requestedAt: "2026-12-01T10:00:00Z"
  propagationPolicy: Orphan
