apiVersion: orderly.dev/v1alpha1
kind: HeldDeletion
metadata: {name: 0d6f4c1e-3b57-4f0a-9a54-6c1f0a7d2e11}
spec:
  object: {apiVersion: apps/v1, kind: Deployment, name: operator, uid: 0d6f4c1e-3b57-4f0a-9a54-6c1f0a7d2e11}
  namespace: team
  resourceVersion: "512"
  generation: 3
  requester: {username: ann, groups: [system:authenticated]}
  propagationPolicy: Foreground
  neededSince: "2026-12-01T10:00:00Z"
  requestedAt: "2026-12-01T10:00:01Z"
  refusedAt: "2026-12-01T10:00:01Z"
  clientExpectedUntil: "2026-12-01T10:00:01Z"
