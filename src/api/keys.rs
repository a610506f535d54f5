//! Orderly's label and annotation keys, and those of other tools that several modules read. Users store these, so none may change.

pub const GROUP: &str = "orderly.dev";
pub const API_VERSION: &str = "orderly.dev/v1alpha1";

/// The name of the Lease and of both webhook configurations, and Orderly's field manager.
pub const ORDERLY: &str = "orderly";
/// The admission policy that enforces `PROTECT`.
pub const PROTECT_POLICY: &str = "orderly-protect";
pub const DEFAULT_NAMESPACE: &str = "orderly-system";
pub const CERTIFICATE_SECRET: &str = "orderly-certificates";
pub const PATH_SECRET: &str = "orderly-webhook-path";

/// Declares each key, and a table of the keys and their doc comments for the reference.
macro_rules! documented {
    ($table:ident: $($(#[doc = $doc:literal])+ $name:ident = $key:literal;)+) => {
        $($(#[doc = $doc])+ pub const $name: &str = $key;)+
        pub const $table: &[(&str, &str)] = &[$(($key, concat!($($doc),+))),+];
    };
}

documented! { USERS_ANNOTATIONS:
    /// On any object, with a reason: refuses its DELETE, and that of its owner, its CRD, its release and its namespace.
    PROTECT = "orderly.dev/protect";
    /// `"true"` on a Namespace or a CRD: its deletion may run cleanups that destroy objects elsewhere.
    CASCADE = "orderly.dev/cascade";
    /// On any object, with any value but `false`: no rule adopts or deletes it, and `audit` leaves it out.
    KEEP = "orderly.dev/keep";
    /// `TYPE/NAME` of the object's owner, for a rule with the owner `declared`.
    OWNER = "orderly.dev/owner";
    /// A whole number, by default 0. A drain deletes lower ones first, whatever else would order them.
    WAVE = "orderly.dev/teardown-wave";
    /// `"true"` on a Teardown or a ReleaseTeardown: short for a `spec.abandon` item that selects everything.
    ABANDON = "orderly.dev/abandon";
}

documented! { USERS_LABELS:
    /// `skip` on a namespace or an object: it is deleted as without Orderly. `enabled` on a namespace: it is drained in
    /// the mode `opt-in`. `required`: the same, and it cannot be deleted without a drain, even while Orderly is down.
    TEARDOWN = "orderly.dev/teardown";
}

documented! { OWN_ANNOTATIONS:
    /// The rule that gave the object an owner.
    RULE = "orderly.dev/rule";
    /// The owner reference that Orderly set, or that the object is an orphan or a copy. Remove it to have one of those
    /// adopted. If a tool strips it, Orderly knows its reference from `managedFields`.
    REFERENCE = "orderly.dev/reference";
    /// Whether a tracked owner was seen, and since when all have been absent.
    TRACKING = "orderly.dev/tracking";
    /// On a held object: the resources that need it, and who deleted them. It is signed, so an edited one holds nothing.
    HELD_FOR = "orderly.dev/held-for";
    /// On an object, from `orderly abandon` run by someone who may not edit the record. Their name counts as unverified.
    ABANDON_REQUEST = "orderly.dev/abandon-request";
    /// On a Teardown that has no status yet: what is deleted first.
    FIRST_STAGE = "orderly.dev/first-stage";
    /// On a record: until when its client is expected to try again. After that, Orderly deletes a namespace itself.
    CLIENT_EXPECTED = "orderly.dev/client-expected-until";
    /// On a ReleaseTeardown: the leader's question whether Helm still asks, or the answer.
    CLIENT_CHECK = "orderly.dev/client-check";
    /// On a Teardown: when Flux or Argo CD last asked for the namespace to go.
    RECONCILER_ASKED = "orderly.dev/reconciler-asked-at";
    /// On Helm's release record: who began to uninstall it. Only their DELETEs start a drain, or wait for one.
    UNINSTALLER = "orderly.dev/uninstaller";
    /// On a saved copy: what it holds, and when it expires. Its key `object.json.gz` is the object, as gzipped JSON.
    SAVED_OBJECT = "orderly.dev/saved-object";
    /// On Orderly's CRDs, so that an older server does not replace a newer schema.
    SCHEMA_REVISION = "orderly.dev/schema-revision";
    /// On the Secret `orderly-webhook-path`: when the secret path was last replaced.
    ROTATED_AT = "orderly.dev/rotated-at";
}

documented! { OWN_LABELS:
    /// On a namespace in mid-drain. A webhook that fails closed then refuses its DELETE, even while Orderly is down.
    DRAINING = "orderly.dev/draining";
    /// On an object that a cleanup needs.
    HELD = "orderly.dev/held";
    /// On a Teardown or a ReleaseTeardown: its namespace.
    NAMESPACE = "orderly.dev/namespace";
    /// On a ReleaseTeardown: its release.
    RELEASE = "orderly.dev/release";
    /// On a Secret in Orderly's namespace that is a saved copy.
    SAVED = "orderly.dev/saved";
    /// On the dry runs with which Orderly tests that the API server calls it. They have it as an annotation too.
    PROBE = "orderly.dev/probe";
}

pub const OWNERSHIP: [&str; 3] = [RULE, REFERENCE, TRACKING];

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
