apiVersion: orderly.dev/v1alpha1
kind: OwnershipRule
metadata: {name: confirmed, generation: 2}
spec:
  match:
    kinds: [{apiVersion: v1, kind: Secret}]
    labels: {certificate: .+}
  owners:
    - object:
        apiVersion: cert-manager.io/v1
        kind: Certificate
        name: $(label:certificate)
        where: {spec.secretName: $(name)}
        optional: true
status:
  matched: 3
  watch:
    generation: 2
    digest: 5d41402abc4b2a76
    since: "2026-12-01T10:00:00Z"
    outages: [{ended: "2026-12-02T10:00:00Z", seconds: 17}]
