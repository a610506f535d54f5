# Deletes: any Secret, ConfigMap or Job that names its own owner, in kubectl's spelling:
#
#   orderly.dev/owner: deployment/web
#
# When: at once, when that owner is deleted. One whose owner never appears is never deleted.
#
# A copy that keeps the annotation declares the same owner. Drop it from a backup, or add orderly.dev/keep.
apiVersion: orderly.dev/v1alpha1
kind: OwnershipRule
metadata:
  name: declared-owner
spec:
  match:
    kinds:
      - {apiVersion: v1, kind: Secret}
      - {apiVersion: v1, kind: ConfigMap}
      - {apiVersion: batch/v1, kind: Job}
    annotations:
      orderly.dev/owner: .+
  owners:
    - declared: {}
