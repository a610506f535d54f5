# Deletes: the image pull Secrets that AWX makes for container group jobs, each with a registry
# password. AWX makes one again before the next job that needs it.
# When: after 30 days in which no Pod has used it.
#
# This needs no access to AWX. To delete the Secret as soon as its credential is deleted, use the
# rule in docs/reference/owners.md instead.
apiVersion: orderly.dev/v1alpha1
kind: OwnershipRule
metadata:
  name: awx
spec:
  match:
    kinds:
      - {apiVersion: v1, kind: Secret}
    name: automation-[0-9a-f]{5}-image-pull-secret-[0-9]+
  owners:
    - usedBy: {}
  collect:
    ownerGoneFor: 720h
    neverOwnedFor: 720h
