# Deletes: the Secret that cert-manager issued for a Certificate, private key included.
# When: 10 seconds after that Certificate is deleted, unless another takes its place or something still
# names the Secret. A later Certificate of the same name gets a new key.
#
# Only the Secret in the Certificate's spec.secretName is adopted. A backup under another name, or a
# replicated copy in a namespace with no such Certificate, has no owner and is never deleted.
# To let one Secret outlive its Certificate, put orderly.dev/keep: "true" in the Certificate's
# spec.secretTemplate.annotations.
apiVersion: orderly.dev/v1alpha1
kind: OwnershipRule
metadata:
  name: cert-manager
spec:
  match:
    kinds:
      - {apiVersion: v1, kind: Secret}
    annotations:
      cert-manager.io/certificate-name: .+
  owners:
    - object:
        apiVersion: cert-manager.io/v1
        kind: Certificate
        name: $(annotation:cert-manager.io/certificate-name)
        where:
          spec.secretName: $(name)
