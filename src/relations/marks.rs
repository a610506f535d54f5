//! The labels and annotations by which people exempt an object.

use crate::api::{GroupKind, Meta, keys};

/// Why somebody wants the object to outlive its owner.
pub fn kept(object: &Meta) -> Option<&'static str> {
    // Any value but "false" keeps the object, so that a misspelt "true" cannot get it deleted.
    let keeps = object.annotation(keys::KEEP).is_some_and(|value| !value.eq_ignore_ascii_case("false"));
    if keeps {
        return Some("it is annotated orderly.dev/keep");
    }
    if object.annotations.contains_key(keys::PROTECT) {
        return Some("it is annotated orderly.dev/protect");
    }
    let policy = object.annotation(keys::HELM_RESOURCE_POLICY);
    let helm_keeps = policy.is_some_and(|policy| policy.trim().eq_ignore_ascii_case("keep"));
    helm_keeps.then_some("it is annotated helm.sh/resource-policy: keep")
}

/// Whether the object is left to Kubernetes.
pub fn is_skipped(object: &Meta) -> bool {
    object.label(keys::TEARDOWN) == Some("skip")
}

/// The reason for which it must not be deleted. Any value protects, even "false": to guess otherwise would delete.
///
/// Kubernetes copies a workload's annotations to its revisions, which must still be able to go.
pub fn protection<'a>(kind: &GroupKind, object: &'a Meta) -> Option<&'a str> {
    let is_copy =
        kind.is_any(&[("apps", "ReplicaSet"), ("apps", "ControllerRevision")]) && !object.owner_references.is_empty();
    object.annotation(keys::PROTECT).filter(|_| !is_copy && !object.is_deleting())
}
