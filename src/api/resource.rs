//! A kind as the API serves it, and where.

use super::meta::GroupKind;
use crate::util::text;

/// An exact list: add-ons define groups under `k8s.io` too.
const BUILT_IN_GROUPS: [&str; 25] = [
    "",
    "admissionregistration.k8s.io",
    "apiextensions.k8s.io",
    "apiregistration.k8s.io",
    "apps",
    "authentication.k8s.io",
    "authorization.k8s.io",
    "autoscaling",
    "batch",
    "certificates.k8s.io",
    "coordination.k8s.io",
    "discovery.k8s.io",
    "events.k8s.io",
    "extensions",
    "flowcontrol.apiserver.k8s.io",
    "internal.apiserver.k8s.io",
    "lifecycle.k8s.io",
    "networking.k8s.io",
    "node.k8s.io",
    "policy",
    "rbac.authorization.k8s.io",
    "resource.k8s.io",
    "scheduling.k8s.io",
    "storage.k8s.io",
    "storagemigration.k8s.io",
];

pub fn is_built_in(group: &str) -> bool {
    BUILT_IN_GROUPS.contains(&group)
}

/// One kind in one version.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Resource {
    pub kind: GroupKind,
    pub version: String,
    pub plural: String,
    pub namespaced: bool,
}

impl Resource {
    pub fn new(api_version: &str, kind: &str, plural: &str, namespaced: bool) -> Self {
        let version = api_version.rsplit('/').next().unwrap_or(api_version).to_owned();
        Self { kind: GroupKind::of(api_version, kind), version, plural: plural.to_owned(), namespaced }
    }

    pub fn api_version(&self) -> String {
        match self.kind.group.as_str() {
            "" => self.version.clone(),
            group => format!("{group}/{}", self.version),
        }
    }

    /// `plural.group`, which is also the name of its CRD.
    pub fn qualified(&self) -> String {
        match self.kind.group.as_str() {
            "" => self.plural.clone(),
            group => format!("{}.{group}", self.plural),
        }
    }

    pub fn is_custom(&self) -> bool {
        !is_built_in(&self.kind.group)
    }

    /// The collection's path. An empty namespace means all of them.
    pub fn path(&self, namespace: &str) -> String {
        let root = if self.kind.group.is_empty() { "api" } else { "apis" };
        let (api_version, plural) = (self.api_version(), &self.plural);
        if self.namespaced && !namespace.is_empty() {
            format!("/{root}/{api_version}/namespaces/{}/{plural}", text::url_encoded(namespace))
        } else {
            format!("/{root}/{api_version}/{plural}")
        }
    }
}
