//! An object that names others, and whether it will go on doing so.

use serde_json::Value;

use crate::api::builtin::{CommonStatus, status_of};
use crate::api::{GroupKind, Meta, OwnerRef, is_built_in, keys};

#[derive(Debug)]
pub struct User {
    /// `Kind/name`.
    pub what: String,
    pub namespace: String,
    pub uid: String,
    /// It has finished, or is being deleted and has no cleanup of its own to run.
    pub has_ended: bool,
    /// Empty if it outlives its owners.
    pub owners: Vec<OwnerRef>,
}

impl User {
    pub fn new(kind: &GroupKind, object: &Value) -> Self {
        let meta = Meta::of(object).unwrap_or_default();
        // An operator or a storage driver reads what the object names while it cleans up after it.
        let has_driver = !is_built_in(&kind.group) || kind.is("", "PersistentVolume");
        let has_cleanup = has_driver && !meta.finalizers.is_empty();
        let has_finished = can_run(kind) && has_finished(object) && kept(&meta).is_none();
        Self {
            what: format!("{}/{}", kind.kind, meta.name),
            has_ended: has_finished || (meta.is_deleting() && !has_cleanup),
            owners: if has_cleanup { Vec::new() } else { deciding_owners(&meta) },
            namespace: meta.namespace,
            uid: meta.uid,
        }
    }
}

/// The owners whose deletion deletes the object. Empty if `keep` may remove its reference.
pub fn deciding_owners(object: &Meta) -> Vec<OwnerRef> {
    let is_kept = kept(object).is_some() && object.owner_references.iter().all(OwnerRef::is_plain);
    if is_kept { Vec::new() } else { object.owner_references.clone() }
}

/// Why somebody wants the object to outlive its owner.
pub fn kept(object: &Meta) -> Option<&'static str> {
    // Any value but "false" keeps the object, so that a misspelt "true" cannot get it deleted.
    let keeps = object.annotation(keys::KEEP).is_some_and(|value| !value.eq_ignore_ascii_case("false"));
    if keeps {
        return Some("it is annotated orderly.dev/keep");
    }
    let policy = object.annotation(keys::HELM_RESOURCE_POLICY);
    let helm_keeps = policy.is_some_and(|policy| policy.trim().eq_ignore_ascii_case("keep"));
    helm_keeps.then_some("it is annotated helm.sh/resource-policy: keep")
}

pub fn can_run(kind: &GroupKind) -> bool {
    kind.is_any(&[("batch", "Job"), ("", "Pod")])
}

pub fn has_finished(job_or_pod: &Value) -> bool {
    let status: CommonStatus = status_of(job_or_pod);
    status.phase == "Succeeded" || status.phase == "Failed" || status.is_true("Complete") || status.is_true("Failed")
}
