# Each signature is the SHA-256 digest of what the server signs with its key, cut to 8 bytes.
name: key
namespace: team
uid: s1
labels: {orderly.dev/held: "true"}
annotations:
  orderly.dev/held-for: >-
    {"uid": "s1", "holders": [
    {"apiVersion": "example.com/v1", "at": "2026-12-01T10:00:00Z", "by": "ann", "kind": "App", "name": "app", "namespace": "team", "uid": "h1", "signature": "e8082f353b389c07"},
    {"apiVersion": "example.com/v1", "at": "2026-12-01T10:00:09Z", "by": "ann", "firstAt": "2026-12-01T10:00:01Z", "kind": "Bucket", "signature": "a6c328eecd023d7d"}]}
