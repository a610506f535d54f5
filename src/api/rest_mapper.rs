//! The kinds that a cluster serves, read from aggregated discovery.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use serde::Deserialize;

use super::builtin::Crd;
use super::error::Error;
use super::meta::{GroupKind, Meta, nullable};
use super::resource::Resource;
use super::rule::TypeRef;
use crate::util::text;

/// Why a kind cannot be used.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NotServed {
    NotInstalled,
    /// Its APIService is down, so its group shows no kinds at all.
    Stale,
}

/// None for a kind that is not installed, and so has no objects. One whose APIService is down may have some.
pub fn if_installed<T>(found: Result<T, NotServed>) -> Result<Option<T>, Error> {
    match found {
        Err(NotServed::Stale) => Err(Error::Undiscovered("its APIService is down".to_owned())),
        found => Ok(found.ok()),
    }
}

#[derive(Clone, Debug, PartialEq)]
struct Served {
    resource: Arc<Resource>,
    aliases: Vec<String>,
    /// Can be listed and deleted.
    is_content: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct RestMapper {
    /// In the API server's order of preference.
    served: Vec<Served>,
    by_kind: HashMap<GroupKind, Vec<usize>>,
    /// The group and version of each APIService that is down.
    pub stale: Vec<(String, String)>,
}

impl RestMapper {
    pub fn new<'a>(documents: impl IntoIterator<Item = &'a Discovery>) -> Self {
        let mut mapper = Self::default();
        for group in documents.into_iter().flat_map(|document| &document.items) {
            for version in &group.versions {
                if version.freshness == "Stale" {
                    mapper.stale.push((group.metadata.name.clone(), version.version.clone()));
                    continue;
                }
                for found in version.resources.iter().filter(|found| !found.response_kind.kind.is_empty()) {
                    mapper.add(&group.metadata.name, &version.version, found);
                }
            }
        }
        mapper
    }

    fn add(&mut self, group: &str, version: &str, found: &DiscoveredResource) {
        let kind = GroupKind::new(group, &found.response_kind.kind);
        let names = [&found.resource, &found.singular_resource, &kind.kind].into_iter().chain(&found.short_names);
        let aliases = names.map(|name| name.to_lowercase()).collect();
        self.by_kind.entry(kind.clone()).or_default().push(self.served.len());
        let namespaced = found.scope == "Namespaced";
        let resource =
            Arc::new(Resource { kind, version: version.to_owned(), plural: found.resource.clone(), namespaced });
        let is_content = ["list", "delete"].iter().all(|verb| found.verbs.iter().any(|offered| offered == verb));
        self.served.push(Served { resource, aliases, is_content });
    }

    /// `plural.group` of every kind.
    pub fn names(&self) -> HashSet<String> {
        self.served.iter().map(|served| served.resource.qualified()).collect()
    }

    /// Adds the kind of a CRD that discovery does not show. False if the CRD serves none.
    pub fn add_defined(&mut self, Crd { spec, status }: Crd) -> bool {
        let is_established = status.is_true("Established");
        let version = spec.versions.iter().filter(|version| version.served).max_by_key(|version| version.storage);
        let Some(version) = version.filter(|_| is_established) else { return false };
        let found = DiscoveredResource {
            resource: spec.names.plural,
            singular_resource: spec.names.singular,
            scope: spec.scope,
            response_kind: GroupKind::new(&spec.group, &spec.names.kind),
            verbs: vec!["list".to_owned(), "delete".to_owned()],
            short_names: spec.names.short_names,
        };
        self.add(&spec.group, &version.name, &found);
        true
    }

    /// The kind in its preferred version.
    pub fn preferred(&self, kind: &GroupKind) -> Result<&Arc<Resource>, NotServed> {
        self.versions(kind).next().ok_or_else(|| self.why_unserved(&kind.group))
    }

    /// The kind in the version asked for, or else in the preferred one: metadata is the same in all.
    pub fn resolve(&self, wanted: &TypeRef) -> Result<&Arc<Resource>, NotServed> {
        let kind = wanted.group_kind();
        let version = wanted.api_version.rsplit('/').next();
        let exact = self.versions(&kind).find(|resource| Some(resource.version.as_str()) == version);
        exact.map_or_else(|| self.preferred(&kind), Ok)
    }

    /// A type as kubectl spells it: `deploy`, `Deployment`, `deployments.apps`, `deployments.v1.apps`.
    pub fn spelled(&self, spelling: &str) -> Result<&Arc<Resource>, NotServed> {
        let qualifier = spelling.split_once('.').map_or("", |(_, qualifier)| qualifier);
        self.all_spelled(spelling).next().ok_or_else(|| self.why_unserved(&qualifier.to_lowercase()))
    }

    /// Every kind that the spelling could mean, the one that kubectl takes first.
    pub fn all_spelled(&self, spelling: &str) -> impl Iterator<Item = &Arc<Resource>> + use<'_> {
        let spelling = spelling.to_lowercase();
        let is_meant = move |served: &&Served| {
            let (name, qualifier) = spelling.split_once('.').unwrap_or((&spelling, ""));
            let Resource { kind, version, .. } = &*served.resource;
            served.aliases.iter().any(|alias| alias == name)
                && (qualifier.is_empty()
                    || qualifier == kind.group
                    || qualifier.split_once('.') == Some((version, &kind.group)))
        };
        self.served.iter().filter(is_meant).map(|served| &served.resource)
    }

    /// Every kind that can be listed and deleted, once. Events are left out: there are many, and none needs cleaning up.
    pub fn content(&self) -> impl Iterator<Item = &Arc<Resource>> {
        let is_preferred = |index: usize, served: &Served| self.by_kind[&served.resource.kind][0] == index;
        self.served
            .iter()
            .enumerate()
            .filter(move |(index, served)| served.is_content && is_preferred(*index, served))
            .map(|(_, served)| &served.resource)
            .filter(|resource| !resource.kind.is_any(&[("", "Event"), ("events.k8s.io", "Event")]))
    }

    pub fn namespace_content(&self) -> impl Iterator<Item = &Arc<Resource>> {
        self.content().filter(|resource| resource.namespaced)
    }

    /// The kind of the CRD that has this name.
    pub fn defined_by(&self, crd: &str) -> Option<&Arc<Resource>> {
        let (plural, group) = crd.split_once('.')?;
        self.content().find(|it| it.plural == plural && it.kind.group == group)
    }

    fn versions(&self, kind: &GroupKind) -> impl Iterator<Item = &Arc<Resource>> + use<'_> {
        self.by_kind.get(kind).into_iter().flatten().map(|index| &self.served[*index].resource)
    }

    fn why_unserved(&self, group: &str) -> NotServed {
        if self.stale.iter().any(|(stale, _)| stale == group) { NotServed::Stale } else { NotServed::NotInstalled }
    }
}

/// Splits `TYPE/NAME`.
pub fn type_and_name(text: &str) -> Result<(&str, &str), String> {
    match text.split_once('/') {
        Some((spelling, name)) if text::is_domain(&spelling.to_lowercase()) && text::is_object_name(name) => {
            Ok((spelling, name))
        }
        _ => Err(format!("{} is not TYPE/NAME, such as deployment/web", text::quoted(text))),
    }
}

/// An `APIGroupDiscoveryList`. kube's own reader hides stale groups, which would then look empty, and its types
/// refuse the `verbs: null` of some aggregated APIs.
#[derive(Debug, Default, Deserialize)]
pub struct Discovery {
    pub kind: String,
    #[serde(default, deserialize_with = "nullable")]
    items: Vec<DiscoveredGroup>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct DiscoveredGroup {
    metadata: Meta,
    versions: Vec<DiscoveredVersion>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct DiscoveredVersion {
    version: String,
    freshness: String,
    resources: Vec<DiscoveredResource>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct DiscoveredResource {
    resource: String,
    singular_resource: String,
    scope: String,
    #[serde(deserialize_with = "nullable")]
    response_kind: GroupKind,
    #[serde(deserialize_with = "nullable")]
    verbs: Vec<String>,
    short_names: Vec<String>,
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::fixtures::mapper;

    #[test]
    fn reads_kubectl_spellings() {
        for spelling in ["deploy", "deployment", "Deployment", "deployments.apps", "deployments.v1.apps"] {
            assert_eq!(mapper().spelled(spelling).unwrap().path("a b"), "/apis/apps/v1/namespaces/a%20b/deployments");
        }
        assert_eq!(mapper().spelled("deployments.batch"), Err(NotServed::NotInstalled));
    }

    #[test]
    fn a_stale_group_is_not_a_missing_one() {
        assert_eq!(mapper().resolve(&TypeRef::new("metrics.k8s.io/v1beta1", "PodMetrics")), Err(NotServed::Stale));
        assert_eq!(mapper().resolve(&TypeRef::new("absent.io/v1", "Thing")), Err(NotServed::NotInstalled));
    }

    #[test]
    fn a_version_that_is_not_served_falls_back_to_the_preferred_one() {
        assert_eq!(mapper().resolve(&TypeRef::new("batch/v1beta1", "Job")).unwrap().api_version(), "batch/v1");
    }

    #[test]
    fn type_and_name_refuses_what_would_change_a_url() {
        assert_eq!(type_and_name("deployment/web"), Ok(("deployment", "web")));
        for text in ["web", "/web", "deployment/", "deployment/a/b", "deployment/..", "a?b/c"] {
            assert!(type_and_name(text).is_err(), "{text}");
        }
    }
}
