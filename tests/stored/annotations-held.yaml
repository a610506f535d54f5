name: key
namespace: team
uid: s1
labels: {orderly.dev/held: "true"}
annotations:
  orderly.dev/held-for: >-
    {"uid": "s1",
    "holders": [
    {"apiVersion": "helm.toolkit.fluxcd.io/v2", "kind": "HelmRelease", "namespace": "team", "name": "app", "uid": "h1",
    "at": "2026-12-01T10:00:00Z", "managers": ["helm-controller"], "accounts": ["system:serviceaccount:team:tenant"]},
    {"apiVersion": "example.com/v1", "kind": "Bucket", "at": "2026-12-01T10:00:01Z"}],
    "refused": {"at": "2026-12-01T10:00:10Z", "by": "ann"}}
