# Deletes: the Jobs that Helm ran as hooks, with their Pods and logs. Helm itself never removes them.
# When: with Flux, at once when the HelmRelease is gone. With plain Helm, a minute after the
# release is uninstalled, and never while the Job still runs, so delete hooks run to their end.
#
# Helm marks no hook with its release, so these rules go by Flux's labels or by the chart
# convention app.kubernetes.io/instance. A Job whose release is never found is never deleted.
# The rules are tried in the order of their names. Without Flux the first finds no owner.
# A release does not list its hooks' names, so a copy of a hook Job goes with the release too.
apiVersion: orderly.dev/v1alpha1
kind: OwnershipRule
metadata:
  name: helm-hooks-flux
spec:
  match:
    kinds:
      - {apiVersion: batch/v1, kind: Job}
    annotations:
      helm.sh/hook: .+
  owners:
    - object:
        apiVersion: helm.toolkit.fluxcd.io/v2
        kind: HelmRelease
        name: $(label:helm.toolkit.fluxcd.io/name)
        namespace: $(label:helm.toolkit.fluxcd.io/namespace)
        optional: true
    # Older Flux does not label hooks.
    - object:
        apiVersion: helm.toolkit.fluxcd.io/v2
        kind: HelmRelease
        name: $(label:app.kubernetes.io/instance)
        optional: true
---
apiVersion: orderly.dev/v1alpha1
kind: OwnershipRule
metadata:
  name: helm-hooks-plain
spec:
  match:
    kinds:
      - {apiVersion: batch/v1, kind: Job}
    annotations:
      helm.sh/hook: .+
  owners:
    - helmRelease:
        name: $(label:app.kubernetes.io/instance)
  collect:
    ownerGoneFor: 1m
