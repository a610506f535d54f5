apiVersion: orderly.dev/v1alpha1
kind: Teardown
metadata: {name: shop-0a1b2c3d}
spec:
  namespace: {name: shop, uid: 0a1b2c3d-0000-4000-8000-000000000000}
  requester: {username: deployer}
  requestedAt: "2026-12-01T10:00:00Z"
status:
  phase: Draining
  nextStep: {step: Evict, at: "2026-12-01T10:10:00Z", count: 1, objects: [Deployment/web]}
  widened: [{step: Widen, reason: is a workload behind no Service, count: 1, objects: [Deployment/worker]}]
  widenedAt: "2026-12-01T10:00:30Z"
  preexisting: [p1]
  owners: [{uid: o1, dependents: 2}]
  recreations: 1
