# The metadata of Secrets that were in use when their owner went: one whose clock runs, and one that the search found.
name: key
namespace: shop
uid: u1
annotations:
  orderly.dev/rule: r0
  orderly.dev/tracking: '{"uid":"u1","owners":"413a9b9ac4c7eb1c","seen":true,"absentSince":"2026-12-01T10:00:00Z"}'
---
name: key
namespace: shop
uid: u2
annotations:
  orderly.dev/rule: r0
  orderly.dev/tracking: '{"uid":"u2","owners":"413a9b9ac4c7eb1c","seen":true,"searched":true}'
