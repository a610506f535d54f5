# The metadata of Secrets under the rule in rules.yaml: one linked, and one whose clock runs.
name: scan-b-regcred
namespace: shop
uid: u1
labels: {app: web}
annotations:
  id: "7"
  orderly.dev/rule: every-field
  orderly.dev/reference: '{"uid":"u1","owner":{"apiVersion":"batch/v1","kind":"Job","name":"scan-b","uid":"j1"}}'
ownerReferences: [{apiVersion: batch/v1, kind: Job, name: scan-b, uid: j1}]
---
name: scan-a-regcred
namespace: shop
uid: u2
labels: {app: web}
annotations:
  id: "7"
  orderly.dev/owner: deployment/web
  orderly.dev/rule: every-field
  orderly.dev/tracking: '{"uid":"u2","owners":"a99096594d20ca3d","seen":true,"absentSince":"2026-12-01T10:00:00Z"}'
