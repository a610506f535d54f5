# The metadata of Secrets that no rule may delete: orphaned by a tracked owner, a copy, and orphaned by Kubernetes.
name: key
namespace: shop
uid: u1
annotations:
  orderly.dev/rule: r0
  orderly.dev/reference: '{"uid":"u1","owner":{"apiVersion":"batch/v1","kind":"Job","name":"key","uid":"j1"},"orphaned":{"at":"2026-12-01T10:00:00Z","namespace":"ci"}}'
---
name: key
namespace: shop
uid: u2
annotations:
  orderly.dev/rule: r0
  orderly.dev/reference: '{"uid":"u2","owner":{"apiVersion":"batch/v1","kind":"Job","name":"key","uid":"j1"},"copy":true}'
---
name: key
namespace: shop
uid: u3
annotations:
  orderly.dev/rule: r0
  orderly.dev/reference: '{"uid":"u3","owner":{"apiVersion":"batch/v1","kind":"Job","name":"key","uid":"j1"}}'
