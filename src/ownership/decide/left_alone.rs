//! Objects that no rule may touch, whatever it matches.

use crate::api::keys::{self, is_protected};
use crate::api::{GroupKind, Meta};
pub use crate::relations::marks::kept;

pub const HELM_RECORD_PREFIX: &str = "sh.helm.release.v1.";
pub const TOKEN_ANNOTATION: &str = "kubernetes.io/service-account.name";

/// What the control plane puts in every namespace, and would make again at once.
pub const IN_EVERY_NAMESPACE: [(&str, &str); 2] = [("ConfigMap", "kube-root-ca.crt"), ("ServiceAccount", "default")];

/// Whether the object is protected, kept, or managed by another tool.
pub fn applies(kind: &GroupKind, object: &Meta, own_namespace: &str) -> bool {
    let why = never_written(kind, object, own_namespace).or_else(|| kept(object));
    why.or_else(|| managed_elsewhere(kind, object)).is_some()
}

/// Why Orderly does not write to the object at all.
pub fn never_written(kind: &GroupKind, object: &Meta, own_namespace: &str) -> Option<&'static str> {
    let namespace = if kind.is("", "Namespace") { &object.name } else { &object.namespace };
    if is_protected(namespace, own_namespace) {
        Some("it is in a system namespace, or in Orderly's")
    } else {
        object.is_deleting().then_some("it is being deleted")
    }
}

/// Why another tool manages the object's lifecycle.
pub fn managed_elsewhere(kind: &GroupKind, object: &Meta) -> Option<&'static str> {
    let is_core = |name: &str| kind.is("", name);
    if is_applied_by_argo(kind, object) {
        Some("Argo CD applied it, and would not prune it if it had an owner")
    } else if (is_core("Secret") || is_core("ConfigMap"))
        && object.label("owner") == Some("helm")
        && object.name.starts_with(HELM_RECORD_PREFIX)
    {
        Some("it is one of Helm's release records")
    } else if is_core("Secret") && object.annotations.contains_key(TOKEN_ANNOTATION) {
        Some("it is a service-account token, which Kubernetes removes with its account")
    } else if (is_core("Namespace") && object.name == "default")
        || (is_core("Service") && object.namespace == "default" && object.name == "kubernetes")
    {
        Some("it is part of Kubernetes itself")
    } else {
        let is_standard = IN_EVERY_NAMESPACE.iter().any(|(standard, name)| is_core(standard) && object.name == *name);
        is_standard.then_some("Kubernetes keeps one in every namespace")
    }
}

/// Argo CD's label, or the mere presence of its annotation, proves nothing: child objects inherit both.
fn is_applied_by_argo(kind: &GroupKind, object: &Meta) -> bool {
    let names_it = object.annotation(keys::ARGO_TRACKING_ID).is_some_and(|id| {
        let Some((_, place)) = id.split_once(&format!(":{}/{}:", kind.group, kind.kind)) else { return false };
        // A cluster-scoped object's id carries the application's destination namespace.
        place.split_once('/').is_some_and(|(namespace, name)| {
            name == object.name && (namespace == object.namespace || object.namespace.is_empty())
        })
    });
    names_it || object.managed_fields.iter().any(|entry| entry.manager == keys::ARGO_FIELD_MANAGER)
}
