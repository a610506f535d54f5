//! Which finalizers are Kubernetes' own.

use crate::api::Meta;

pub const FOREGROUND: &str = "foregroundDeletion";

/// An exact list: add-ons use `kubernetes.io` names too, and some operators use no domain at all.
pub const KUBERNETES: [&str; 13] = [
    "orphan",
    FOREGROUND,
    "kubernetes.io/pvc-protection",
    "kubernetes.io/pv-protection",
    "kubernetes.io/vac-protection",
    "kubernetes.io/pv-controller",
    "batch.kubernetes.io/job-tracking",
    "service.kubernetes.io/load-balancer-cleanup",
    "resource.kubernetes.io/delete-protection",
    "networking.k8s.io/service-cidr-finalizer",
    "scheduling.k8s.io/podgroup-protection",
    "scheduling.k8s.io/compositepodgroup-protection",
    "customresourcecleanup.apiextensions.k8s.io",
];

/// The one that a namespace's `spec.finalizers` always has.
pub const NAMESPACE_CONTENT: &str = "kubernetes";

pub fn is_kubernetes(finalizer: &str) -> bool {
    finalizer == NAMESPACE_CONTENT || KUBERNETES.contains(&finalizer)
}

pub fn third_party(object: &Meta) -> impl Iterator<Item = &String> {
    object.finalizers.iter().filter(|finalizer| !is_kubernetes(finalizer))
}

pub fn has_third_party(object: &Meta) -> bool {
    third_party(object).next().is_some()
}

/// Whether its third-party finalizers clean nothing up, and only hold it until its users are gone.
pub fn is_only_in_use(object: &Meta) -> bool {
    let words = ["in-use", "inuse", "as-source-protection", "cloning-protection"];
    has_third_party(object) && third_party(object).all(|name| words.iter().any(|word| name.contains(word)))
}
