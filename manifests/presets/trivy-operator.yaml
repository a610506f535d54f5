# Deletes: the registry credentials that trivy-operator copies into a Secret for each scan Job.
# When: with that Job; or after 10 minutes if the Job never comes. A leaked one also stops all
# later scans of its workload, because the operator finds the name taken.
apiVersion: orderly.dev/v1alpha1
kind: OwnershipRule
metadata:
  name: trivy-operator
spec:
  match:
    kinds:
      - {apiVersion: v1, kind: Secret}
    name: (?P<job>scan-vulnerabilityreport-[a-z0-9]+)-regcred
  owners:
    - object: {apiVersion: batch/v1, kind: Job, name: $(job)}
  collect:
    neverOwnedFor: 10m
