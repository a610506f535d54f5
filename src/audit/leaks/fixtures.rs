//! A cluster in memory, and what the suggested rules would make of it.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::{Value, json};

use super::survey::is_unmanaged;
use super::{Family, Survey, families, suggestion};
use crate::api::fixtures::{mapper, parse};
use crate::api::{Meta, Resource, keys};
use crate::ownership::decide::{OwnerQuery, RuleSet, Values, left_alone};

const KINDS: [(&str, &str); 19] = [
    ("v1", "Secret"),
    ("v1", "ConfigMap"),
    ("v1", "Pod"),
    ("v1", "Service"),
    ("v1", "ServiceAccount"),
    ("v1", "PersistentVolumeClaim"),
    ("v1", "Node"),
    ("apps/v1", "Deployment"),
    ("apps/v1", "StatefulSet"),
    ("batch/v1", "Job"),
    ("batch/v1", "CronJob"),
    ("example.com/v1", "Widget"),
    ("example.com/v1", "Tenant"),
    ("db.example.com/v1", "Database"),
    ("queue.example.org/v1", "Broker"),
    ("tekton.dev/v1", "Pipeline"),
    ("tekton.dev/v1", "PipelineRun"),
    ("cert-manager.io/v1", "Certificate"),
    ("helm.toolkit.fluxcd.io/v2", "HelmRelease"),
];

fn resource(kind: &str) -> Arc<Resource> {
    let (api_version, _) = KINDS.iter().find(|(_, known)| *known == kind).unwrap();
    let plural = format!("{}s", kind.to_lowercase());
    Arc::new(Resource::new(api_version, kind, &plural, !["Node", "Tenant"].contains(&kind)))
}

/// By `NAMESPACE/Kind/name`.
#[derive(Default)]
pub struct World(pub BTreeMap<String, (Arc<Resource>, Meta, Value)>);

pub fn id(namespace: &str, kind: &str, name: &str) -> String {
    format!("{}/{kind}/{name}", if resource(kind).namespaced { namespace } else { "" })
}

impl World {
    /// Gives its id, or None if the name is taken.
    pub fn add(&mut self, namespace: &str, kind: &str, name: &str, mut object: Value) -> Option<String> {
        let (resource, id) = (resource(kind), id(namespace, kind, name));
        let namespace = if resource.namespaced { namespace } else { "" };
        json_patch::merge(&mut object, &json!({"metadata": {"namespace": namespace, "name": name, "uid": id}}));
        let is_new = !self.0.contains_key(&id);
        self.0.entry(id.clone()).or_insert((resource, Meta::of(&object).unwrap(), object));
        is_new.then_some(id)
    }

    /// `objects` is `Kind/name` with `{}` for each of the `names`, as is any `{}` in quotes in `fields`.
    pub fn with(mut self, objects: &str, names: &str, fields: &str) -> Self {
        for name in names.split_whitespace() {
            let target = objects.replace("{}", name);
            let (kind, object) = target.split_once('/').unwrap();
            self.add("ns", kind, object, parse(&format!("{{{}}}", fields.replace("'{}'", &format!("'{name}'")))));
        }
        self
    }

    pub fn survey(&self, unlisted: &[&str]) -> Survey {
        let (mut survey, mapper) = (Survey::default(), mapper());
        survey.skips_presets = true;
        for (resource, meta, body) in self.0.values().filter(|(resource, ..)| !unlisted.contains(&&*resource.kind.kind))
        {
            survey.note(resource, meta, body, is_unmanaged(resource, meta, keys::DEFAULT_NAMESPACE), &mapper);
        }
        survey.finish(KINDS.iter().filter(|(_, kind)| !unlisted.contains(kind)).map(|(_, kind)| resource(kind)));
        survey
    }

    /// The owner that the printed rules give each object, by the code that acts on rules. For `usedBy` it is `users`.
    pub fn ties(&self, families: &[Family<'_>]) -> BTreeMap<String, String> {
        let rules = families
            .iter()
            .filter(|family| family.has_rule())
            .map(|family| RuleSet::entry(&parse(&suggestion::rule(family))));
        let rules = RuleSet::new(rules.collect());
        for (name, rule) in rules.entries() {
            let rule = rule.as_ref().unwrap_or_else(|problems| panic!("{name}: {problems}"));
            assert!(!rule.acts() && rule.never_owned_for.is_none() && rule.warnings.is_empty(), "{rule:?}");
        }
        let owner = |resource: &Resource, object: &Meta| {
            rules.matching(&resource.kind, object).into_iter().find_map(|matched| {
                let values = Values { object, captures: &matched.captures };
                match matched.rule.owners[0].query(&resource.kind, values, None)? {
                    OwnerQuery::Named { kind, namespace, name, .. } => {
                        Some(id(&namespace, &kind.kind, &name)).filter(|owner| self.0.contains_key(owner))
                    }
                    OwnerQuery::HelmRelease { name, .. } => Some(format!("release {name}")),
                    _ => Some("users".to_owned()),
                }
            })
        };
        let free = self.0.iter().filter(|(_, (resource, meta, _))| {
            meta.owner_references.is_empty() && !left_alone::applies(&resource.kind, meta, keys::DEFAULT_NAMESPACE)
        });
        free.filter_map(|(id, (resource, meta, _))| Some((id.clone(), owner(resource, meta)?))).collect()
    }

    /// Each family as `NAME: TIED tied, LEAKED leaked`.
    pub fn found(&self) -> Vec<String> {
        let survey = self.survey(&[]);
        let families = families(&survey);
        let line = |family: &Family<'_>| {
            let tied = self.ties(std::slice::from_ref(family)).len();
            format!("{}: {tied} tied, {} leaked", family.name, family.leaked.len())
        };
        families.iter().map(line).collect()
    }
}
