//! The families of kinds that are treated alike.

use serde_json::Value;

use super::finalizers::third_party;
use crate::api::builtin::{CommonStatus, status_of};
use crate::api::{GroupKind, Item};

/// What gives a workload its rights in a namespace.
pub const IDENTITIES: [(&str, &str); 3] =
    [("", "ServiceAccount"), ("rbac.authorization.k8s.io", "Role"), ("rbac.authorization.k8s.io", "RoleBinding")];

pub fn is_workload(kind: &GroupKind) -> bool {
    match kind.group.as_str() {
        "" => matches!(kind.kind.as_str(), "Pod" | "ReplicationController"),
        "apps" => kind.kind != "ControllerRevision",
        group => group == "batch",
    }
}

/// Secrets, ConfigMaps, ServiceAccounts and RBAC.
pub fn is_credential(kind: &GroupKind) -> bool {
    kind.group == "rbac.authorization.k8s.io"
        || kind.is_any(&[("", "Secret"), ("", "ConfigMap"), ("", "ServiceAccount")])
}

pub fn is_claim(kind: &GroupKind) -> bool {
    kind.is("", "PersistentVolumeClaim")
}

pub fn is_namespace(kind: &GroupKind) -> bool {
    kind.is("", "Namespace")
}

pub fn is_crd(kind: &GroupKind) -> bool {
    kind.is("apiextensions.k8s.io", "CustomResourceDefinition")
}

pub fn can_run(kind: &GroupKind) -> bool {
    kind.is_any(&[("batch", "Job"), ("", "Pod")])
}

pub fn has_finished(job_or_pod: &Value) -> bool {
    let status: CommonStatus = status_of(job_or_pod);
    status.phase == "Succeeded" || status.phase == "Failed" || status.is_true("Complete") || status.is_true("Failed")
}

/// The domain of a custom resource's API group, or of a built-in object's third-party finalizer.
pub fn vendor(item: &Item) -> &str {
    let finalizer = || third_party(&item.meta).next().and_then(|name| name.split('/').next());
    vendor_of_group(if item.resource.is_custom() { &item.kind().group } else { finalizer().unwrap_or_default() })
}

pub fn vendor_of_group(name: &str) -> &str {
    /// Many projects have a name under each of these.
    const SHARED: [&str; 6] = ["k8s.io", "x-k8s.io", "kubernetes.io", "github.io", "github.com", "co.uk"];
    let last = |labels: usize| name.rmatch_indices('.').nth(labels - 1).map_or(name, |(dot, _)| &name[dot + 1..]);
    if SHARED.contains(&last(2)) { last(3) } else { last(2) }
}
