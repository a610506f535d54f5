//! Which releases may have a cleanup, by metadata alone. The API server asks about the DELETEs of no other.
//!
//! It must name every release that could be drained or refused. One too many only costs calls.

use std::collections::{BTreeSet, HashSet};

use crate::api::{GroupKind, Meta, Resource};
use crate::relations::finalizers::{has_third_party, is_only_in_use};
use crate::relations::helm::Release;
use crate::relations::installers::InstallerKind;
use crate::relations::kinds::{is_crd, is_credential, is_namespace, vendor_of_group};
use crate::relations::marks::protection;
use crate::util::hash;

/// What one object shows.
#[derive(PartialEq)]
pub struct Sign {
    release: Option<String>,
    is_enough: bool,
    /// Of a custom resource, a hash of its vendor and namespace. It can own others that have the same.
    family: Option<u64>,
    is_finalized_dependent: bool,
}

/// Whether its finalizer is worth keeping Helm waiting for. Some platforms put one on all RBAC.
pub fn has_cleanup(kind: &GroupKind, object: &Meta) -> bool {
    let is_trivial = kind.group == "rbac.authorization.k8s.io" || is_only_in_use(object);
    has_third_party(object)
        && !(is_credential(kind) && is_trivial)
        && !kind.is_any(&[("", "Pod"), ("", "PersistentVolumeClaim")])
}

/// Whether such a member is reason enough to look at its release.
pub fn is_enough(kind: &GroupKind, member: &Meta) -> bool {
    has_cleanup(kind, member)
        || protection(kind, member).is_some()
        || is_crd(kind)
        || is_namespace(kind)
        || InstallerKind::of(kind).is_some()
}

impl Sign {
    pub fn of(resource: &Resource, object: &Meta) -> Option<Self> {
        let (kind, release) = (&resource.kind, Release::of(object).map(|release| release.name));
        let family = resource.is_custom().then(|| hash((vendor_of_group(&kind.group), &object.namespace)));
        let is_enough = release.is_some() && is_enough(kind, object);
        let is_finalized_dependent = !object.owner_references.is_empty() && has_cleanup(kind, object);
        (is_enough || (family.is_some() && (release.is_some() || is_finalized_dependent))).then_some(Self {
            release,
            is_enough,
            family,
            is_finalized_dependent,
        })
    }
}

/// The releases that have had a member in a family with finalized dependents. Those may outlast the member.
#[derive(Default)]
pub struct Owning(BTreeSet<(String, u64)>);

impl Owning {
    /// The names of all that may have a cleanup.
    pub fn releases<'a>(&mut self, all: &(impl Iterator<Item = &'a Sign> + Clone)) -> BTreeSet<String> {
        let finalized: HashSet<u64> =
            all.clone().filter(|it| it.is_finalized_dependent).filter_map(|it| it.family).collect();
        self.0.retain(|(_, family)| finalized.contains(family));
        let owning = all.clone().filter(|it| it.family.is_some_and(|family| finalized.contains(&family)));
        self.0.extend(owning.filter_map(|it| it.release.clone().zip(it.family)));
        let enough = all.clone().filter(|it| it.is_enough).filter_map(|it| it.release.as_ref());
        let names: BTreeSet<&String> = enough.chain(self.0.iter().map(|(name, _)| name)).collect();
        names.into_iter().cloned().collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::fixtures::parse;

    #[test]
    fn only_a_release_that_could_have_a_cleanup_is_named() {
        let member = "namespace: a, annotations: {meta.helm.sh/release-name: db, meta.helm.sh/release-namespace: a}";
        let (finalized, owned) =
            (format!("{member}, finalizers: [x.io/a]"), "finalizers: [x.io/a], ownerReferences: [{}]");
        let (near, far) = (format!("namespace: a, {owned}"), format!("namespace: b, {owned}"));
        for (objects, is_named) in [
            (vec![("v1", "Secret", member), ("x.io/v1", "Monitor", member)], false),
            (vec![("rbac.authorization.k8s.io/v1", "Role", &finalized)], false),
            (vec![("v1", "Service", &finalized)], true),
            (vec![("x.io/v1", "Bucket", &finalized)], true),
            (vec![("v1", "Namespace", member)], true),
            (vec![("apiextensions.k8s.io/v1", "CustomResourceDefinition", member)], true),
            (vec![("x.io/v1", "Cluster", member), ("db.x.io/v1", "Node", &near)], true),
            (vec![("x.io/v1", "Cluster", member), ("db.x.io/v1", "Node", &far)], false),
            (vec![("x.io/v1", "Cluster", member), ("y.io/v1", "Node", &near)], false),
        ] {
            let sign = |(version, kind, fields): &(&str, &str, &str)| {
                Sign::of(&Resource::new(version, kind, "things", true), &parse(&format!("{{{fields}}}")))
            };
            let signs: Vec<Sign> = objects.iter().filter_map(sign).collect();
            let mut owning = Owning::default();
            assert_eq!(owning.releases(&signs.iter()).contains("db"), is_named, "{objects:?}");
            // The first has gone, and any dependent is still being cleaned up.
            assert_eq!(owning.releases(&signs.iter().skip(1)).contains("db"), is_named && objects.len() > 1);
            assert!(owning.releases(&signs.iter().skip(2)).is_empty());
        }
    }
}
