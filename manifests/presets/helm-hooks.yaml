# Deletes: what Helm made as hooks and never removes: Jobs, with their Pods and logs, and
# ServiceAccounts, Roles, RoleBindings and ConfigMaps.
# When: a minute after the release is uninstalled; with Flux, a Job 10 seconds after the HelmRelease is
# gone too. After --keep-history only Jobs go, since a rollback needs the rest. Delete hooks run to their
# end: a Job stays while it runs, and the rest while any hook of the namespace runs. RBAC stays while a
# workload or another binding needs it, or if it is granted to users or groups.
# helm.sh/resource-policy: keep holds. A hook also stays while the newest record of any release, in any
# namespace, lists it: so one that two releases share goes with the last.
#
# Helm marks no hook with its release, so these rules go by Flux's labels or by the chart
# convention app.kubernetes.io/instance. A hook whose release is never found is never deleted.
# With rbac.scope=listed, Helm's records must be readable: put secrets and configmaps in rbac.owners.
# The rules are tried in the order of their names. Without Flux, those for it find no owner.
# Hook Secrets are often meant to last, and cluster-scoped hooks do not say where their release is,
# so neither is covered.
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
---
apiVersion: orderly.dev/v1alpha1
kind: OwnershipRule
metadata:
  name: helm-hooks-resources-flux
spec:
  match:
    kinds:
      - {apiVersion: v1, kind: ServiceAccount}
      - {apiVersion: v1, kind: ConfigMap}
      - {apiVersion: rbac.authorization.k8s.io/v1, kind: Role}
      - {apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding}
    annotations:
      helm.sh/hook: .+
  owners:
    # Tracked, since a foreground deletion of the HelmRelease would take these before its delete hooks have run.
    - object:
        apiVersion: helm.toolkit.fluxcd.io/v2
        kind: HelmRelease
        name: $(label:helm.toolkit.fluxcd.io/name)
        namespace: $(label:helm.toolkit.fluxcd.io/namespace)
        track: true
        optional: true
    - object:
        apiVersion: helm.toolkit.fluxcd.io/v2
        kind: HelmRelease
        name: $(label:app.kubernetes.io/instance)
        track: true
        optional: true
  collect:
    ownerGoneFor: 1m
---
apiVersion: orderly.dev/v1alpha1
kind: OwnershipRule
metadata:
  name: helm-hooks-resources-plain
spec:
  match:
    kinds:
      - {apiVersion: v1, kind: ServiceAccount}
      - {apiVersion: v1, kind: ConfigMap}
      - {apiVersion: rbac.authorization.k8s.io/v1, kind: Role}
      - {apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding}
    annotations:
      helm.sh/hook: .+
  owners:
    - helmRelease:
        name: $(label:app.kubernetes.io/instance)
  collect:
    ownerGoneFor: 1m
