# Deletes: any Secret, ConfigMap or Job that names its own owner, in kubectl's spelling:
#
#   orderly.dev/owner: deployment/web
#
# When: 10 seconds after that owner is deleted, unless it is in use. One whose owner never appears is never deleted.
#
# A copy that keeps Orderly's annotations, as one from kubectl get -o yaml does, is left alone.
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
