apiVersion: orderly.dev/v1alpha1
kind: HeldDeletion
metadata: {name: 48140b89-da44-461f-ba5f-85ddbee2b7e6}
spec:
  object: {apiVersion: v1, kind: Secret, name: key, uid: 48140b89-da44-461f-ba5f-85ddbee2b7e6}
  namespace: team
  resourceVersion: "476"
  conditional: true
  requester: {username: ann, groups: [system:authenticated]}
  propagationPolicy: Background
  neededSince: "2026-12-01T10:00:00Z"
  requestedAt: "2026-12-01T10:00:01Z"
  refusedAt: "2026-12-01T10:00:09Z"
  clientExpectedUntil: "2026-12-01T10:00:15Z"
