# The metadata of Secrets whose owner is of a custom kind: linked, linked and stripped of its annotations, and tracked.
name: key
uid: u1
annotations:
  orderly.dev/rule: confirmed
  orderly.dev/reference: '{"uid":"u1","owner":{"apiVersion":"cert-manager.io/v1","kind":"Certificate","name":"web","uid":"c1"},"created":"2026-12-01T10:00:00Z","named":true}'
ownerReferences: [{apiVersion: cert-manager.io/v1, kind: Certificate, name: web, uid: c1}]
---
name: key
uid: u2
ownerReferences: [{apiVersion: cert-manager.io/v1, kind: Certificate, name: web, uid: c1}]
managedFields:
  - {manager: orderly, operation: Update, fieldsV1: {"f:metadata": {"f:ownerReferences": {'k:{"uid":"c1"}': {}}}}}
---
name: key
uid: u3
annotations:
  orderly.dev/rule: confirmed
  orderly.dev/tracking: '{"uid":"u3","owners":"a99096594d20ca3d","seen":true,"owner":{"apiVersion":"cert-manager.io/v1","kind":"Certificate","created":"2026-12-01T10:00:00Z"}}'
