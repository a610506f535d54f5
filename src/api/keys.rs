//! Orderly's label and annotation keys, and those of other tools that several modules read. Users store these, so none may change.

pub const GROUP: &str = "orderly.dev";
pub const API_VERSION: &str = "orderly.dev/v1alpha1";

/// The name of the Lease and of both webhook configurations, and Orderly's field manager.
pub const ORDERLY: &str = "orderly";
pub const DEFAULT_NAMESPACE: &str = "orderly-system";
pub const CERTIFICATE_SECRET: &str = "orderly-certificates";
pub const PATH_SECRET: &str = "orderly-webhook-path";

// Annotations that users write.
pub const KEEP: &str = "orderly.dev/keep";
pub const OWNER: &str = "orderly.dev/owner";
pub const WAVE: &str = "orderly.dev/teardown-wave";
pub const ABANDON: &str = "orderly.dev/abandon";
pub const PROTECT: &str = "orderly.dev/protect";
pub const CASCADE: &str = "orderly.dev/cascade";

// Annotations that Orderly writes.
pub const RULE: &str = "orderly.dev/rule";
pub const REFERENCE: &str = "orderly.dev/reference";
pub const TRACKING: &str = "orderly.dev/tracking";
pub const OWNERSHIP: [&str; 3] = [RULE, REFERENCE, TRACKING];
pub const ABANDON_REQUEST: &str = "orderly.dev/abandon-request";
pub const FIRST_STAGE: &str = "orderly.dev/first-stage";
pub const CLIENT_EXPECTED: &str = "orderly.dev/client-expected-until";
pub const CLIENT_CHECK: &str = "orderly.dev/client-check";
pub const RECONCILER_ASKED: &str = "orderly.dev/reconciler-asked-at";
pub const UNINSTALLER: &str = "orderly.dev/uninstaller";
pub const HELD_FOR: &str = "orderly.dev/held-for";
pub const SCHEMA_REVISION: &str = "orderly.dev/schema-revision";
pub const SAVED_OBJECT: &str = "orderly.dev/saved-object";
pub const ROTATED_AT: &str = "orderly.dev/rotated-at";

// Labels.
pub const TEARDOWN: &str = "orderly.dev/teardown";
pub const DRAINING: &str = "orderly.dev/draining";
pub const NAMESPACE: &str = "orderly.dev/namespace";
pub const RELEASE: &str = "orderly.dev/release";
pub const HELD: &str = "orderly.dev/held";
pub const SAVED: &str = "orderly.dev/saved";
pub const PROBE: &str = "orderly.dev/probe";

/// The extra on an impersonated user that marks Orderly's own rehearsal of a DELETE.
pub const REHEARSAL: &str = "orderly.dev/rehearsal";

// Other tools' keys.
pub const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
pub const HELM_RESOURCE_POLICY: &str = "helm.sh/resource-policy";
pub const HELM_RELEASE_NAME: &str = "meta.helm.sh/release-name";
pub const HELM_RELEASE_NAMESPACE: &str = "meta.helm.sh/release-namespace";
pub const HELM_HOOK: &str = "helm.sh/hook";
pub const INSTANCE: &str = "app.kubernetes.io/instance";
pub const MANAGED_BY: &str = "app.kubernetes.io/managed-by";
pub const BOOTSTRAPPING: &str = "kubernetes.io/bootstrapping";
pub const FLUX_RELEASE_NAMESPACE: &str = "helm.toolkit.fluxcd.io/namespace";
pub const FLUX_KUSTOMIZATION: &str = "kustomize.toolkit.fluxcd.io/name";
pub const CROSSPLANE_IN_USE: &str = "crossplane.io/in-use";
pub const VELERO_RESTORE: &str = "velero.io/restore-name";
pub const POD_NAME_EXTRA: &str = "authentication.kubernetes.io/pod-name";
pub const POD_UID_EXTRA: &str = "authentication.kubernetes.io/pod-uid";
pub const AKS_ENFORCER: &str = "admissions.enforcer/disabled";

/// Orderly neither drains these nor gives their objects an owner. The same goes for its own namespace.
pub const SYSTEM_NAMESPACES: [&str; 3] = ["kube-system", "kube-public", "kube-node-lease"];

pub fn is_protected(namespace: &str, own_namespace: &str) -> bool {
    namespace == own_namespace || SYSTEM_NAMESPACES.contains(&namespace)
}

/// Whether Kubernetes refuses to delete the namespace, or makes it again.
pub fn is_permanent(namespace: &str) -> bool {
    namespace == "default" || SYSTEM_NAMESPACES.contains(&namespace)
}
