//! The presets of this release.

use std::sync::LazyLock;

use serde_json::Value;

use crate::api::Meta;
use crate::ownership::decide::RuleSet;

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

pub static RULES: LazyLock<RuleSet> =
    LazyLock::new(|| RuleSet::new(DOCUMENTS.iter().map(|(_, rule)| RuleSet::entry(rule)).collect()));

pub fn of_rule(name: &str) -> Option<&'static str> {
    DOCUMENTS.iter().find(|(_, rule)| Meta::name_of(rule) == name).map(|(preset, _)| *preset)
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
