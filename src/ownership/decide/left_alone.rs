//! Objects that no rule may touch, whatever it matches.

use crate::api::keys::is_protected;
use crate::api::{GroupKind, Meta};
pub use crate::relations::marks::kept;
use crate::relations::{helm, installers};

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
    if let Some(why) = installers::refuses_owner(kind, object) {
        Some(why)
    } else if helm::is_record(kind, object) {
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
