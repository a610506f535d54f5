apiVersion: orderly.dev/v1alpha1
kind: OwnershipRule
metadata:
  name: saving
spec:
  match:
    kinds: [{apiVersion: v1, kind: Secret}]
    name: .+-tls
  owners: [{usedBy: {}}]
  collect: {ownerGoneFor: 1d12h, saveFor: 7d}
---
apiVersion: v1
kind: Secret
metadata:
  name: orderly-saved-74b3c76cae57b8fd
  namespace: orderly-system
  labels:
    orderly.dev/saved: "true"
  annotations:
    orderly.dev/saved-object: '{"apiVersion":"v1","kind":"Secret","namespace":"shop","name":"web-tls","uid":"5e1f0c52-7d0b-4b6e-9a51-0c3d2f8e7a11","resourceVersion":"812","rule":"saving","savedAt":"2026-12-01T10:00:00Z","expiresAt":"2026-12-08T10:00:00Z","bytes":182}'
type: orderly.dev/saved-object
immutable: true
data:
  object.json.gz: H4sIAAAAAAACA0WOyw6CMBBF/2XWNKEo8kjcaIxx5cLIflpGIViobcEQwr/bLoy7OSc3d+4CqNuKjG2HHkqYOETQtX3t7xtJQ86zmzV5vmp8j+S5RodQLtDR7LVQRXw5n55SVY04Hiah7ntYI1Dk8JfsUYWGDwnmXtZXBGE1ymBtM2ivxjY8TYk/YpkmLKtjwbZiR6zAlLNYburkkVOGPEw0ZIfRSPovz3kC6/oFxGOCSs8AAAA=
