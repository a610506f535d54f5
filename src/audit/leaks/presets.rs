//! The presets of this release.

use std::sync::{Arc, LazyLock};

use serde_json::Value;

use super::object::{HELM_RELEASES, Sought};
use crate::api::{Meta, Resource, RestMapper};
use crate::ownership::decide::{OwnerQuery, RuleSet, Values};

macro_rules! files {
    ($($name:literal),*) => {
        [$(($name, include_str!(concat!("../../../manifests/presets/", $name, ".yaml")))),*]
    };
}

const FILES: [(&str, &str); 6] =
    files!["akv2k8s", "awx", "cert-manager", "declared-owner", "helm-hooks", "trivy-operator"];

/// The presets that order a teardown, each with the API group that it is for.
pub const POLICIES: [(&str, &str); 4] = [
    ("crossplane", "crossplane.io"),
    ("hive", "hive.openshift.io"),
    ("strimzi", "kafka.strimzi.io"),
    ("vault-config-operator", "redhatcop.redhat.io"),
];

/// Each rule, with the name of its preset.
pub static DOCUMENTS: LazyLock<Vec<(&str, Value)>> = LazyLock::new(|| {
    let documents =
        |(name, text)| serde_saphyr::from_multiple(text).into_iter().flatten().map(move |rule| (name, rule));
    FILES.into_iter().flat_map(documents).collect()
});

static RULES: LazyLock<RuleSet> =
    LazyLock::new(|| RuleSet::new(DOCUMENTS.iter().map(|(_, rule)| RuleSet::entry(rule)).collect()));

/// The first preset that can name an owner for the object, and the owners that it would look for.
pub fn fitting(
    resource: &Resource,
    meta: &Meta,
    mapper: &RestMapper,
    mut intern: impl FnMut(&str) -> Arc<str>,
) -> Option<(&'static str, Box<[Sought]>)> {
    let (mut first, mut sought) = (None, Vec::new());
    for matched in RULES.matching(&resource.kind, meta) {
        let values = Values { object: meta, captures: &matched.captures };
        for query in matched.rule.owners.iter().filter_map(|owner| owner.query(&resource.kind, values, None)) {
            let owner = match &query {
                OwnerQuery::Named { kind, namespace, name, .. } => {
                    Some((mapper.preferred(&kind.group_kind()), namespace, name))
                }
                OwnerQuery::Declared { spelling, namespace, name } => Some((mapper.spelled(spelling), namespace, name)),
                OwnerQuery::HelmRelease { namespace, name, .. } => Some((Ok(&*HELM_RELEASES), namespace, name)),
                _ => None,
            };
            if let Some((resource, namespace, name)) = owner {
                let Ok(resource) = resource.cloned() else { continue };
                sought.push(Sought { resource, namespace: intern(namespace), name: name.as_str().into() });
            }
            first.get_or_insert_with(|| matched.rule.name.clone());
        }
    }
    let first = first?;
    DOCUMENTS.iter().find(|(_, rule)| Meta::name_of(rule) == &*first).map(|(preset, _)| (*preset, sought.into()))
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn every_preset_is_known_and_valid() {
        let files = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/manifests/presets")).unwrap();
        let files = files.map(|file| file.unwrap().path().file_stem().unwrap().to_str().unwrap().to_owned());
        let known = DOCUMENTS.iter().map(|(name, _)| *name).chain(POLICIES.map(|(name, _)| name));
        assert_eq!(known.map(str::to_owned).collect::<BTreeSet<_>>(), files.collect());
        assert_eq!(RULES.rules().count(), DOCUMENTS.len());
    }
}
