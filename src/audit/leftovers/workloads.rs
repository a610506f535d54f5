//! What the workloads are called, select, run as and name. One that is scaled to zero counts like any other.

use std::collections::HashSet;

use serde_json::Value;

use crate::api::{GroupKind, Meta, is_built_in, keys};
use crate::relations::helm::Release;
use crate::relations::rbac::Account;
use crate::relations::{installers, kinds, transform, usage};
use crate::util::hash;

/// Too common in names to tie one to another.
const COMMON: [&str; 14] = [
    "controller",
    "manager",
    "operator",
    "leader",
    "election",
    "lock",
    "lease",
    "kube",
    "kubernetes",
    "system",
    "k8s",
    "com",
    "dev",
    "org",
];

#[derive(Hash)]
pub enum Trait<'a> {
    /// The hash of a namespace, and a label of a Pod there.
    Label(u64),
    Name(&'a str),
    Word(&'a str),
    Namespace(&'a str),
    /// A namespace, and the kind and name of an object there.
    Names(&'a str, &'a str, &'a str),
    /// The same, of what a hook names.
    HookNames(&'a str, &'a str, &'a str),
    /// The ServiceAccount of anything but an installer's controller.
    Operator(&'a Account),
    /// A namespace, which is empty for any, and a release's name.
    Release(&'a str, &'a str),
}

/// Only hashes, and of a Pod that a workload made only its labels.
#[derive(Default)]
pub struct Workloads(HashSet<u64>);

pub fn label(namespace: &str, key: &str, value: &str) -> u64 {
    hash((namespace, key, value))
}

pub fn telling_words(name: &str) -> impl Iterator<Item = &str> {
    name.split(['-', '.', '_', '/']).filter(|word| word.len() > 2 && !COMMON.contains(word))
}

impl Workloads {
    pub fn note(&mut self, kind: &GroupKind, meta: &Meta, body: &Value) {
        let home = &*meta.namespace;
        if meta.is_deleting() {
            return;
        }
        if kind.kind == "Pod" && !kinds::has_finished(body) {
            meta.labels.iter().for_each(|(key, value)| self.add(&Trait::Label(label(home, key, value))));
        }
        if meta.controller().is_some_and(|owner| is_built_in(&owner.group_kind().group) && owner.kind != "Node") {
            return;
        }
        let names = usage::names_in(kind, body);
        if meta.annotations.contains_key(keys::HELM_HOOK) && kinds::can_run(kind) {
            return names.iter().for_each(|(kind, name)| self.add(&Trait::HookNames(home, kind, name)));
        }
        for (kind, name) in &names {
            self.add(&Trait::Names(home, kind, name));
        }
        let pods = transform::pods(kind, body);
        pods.labels.iter().for_each(|(key, value)| self.add(&Trait::Label(label(home, key, value))));
        telling_words(&meta.name).for_each(|word| self.add(&Trait::Word(word)));
        self.add(&Trait::Name(&meta.name));
        self.add(&Trait::Namespace(home));
        self.add(&Trait::Names(home, "ServiceAccount", &pods.service_account));
        if !installers::is_controller(&meta.name) && !installers::is_controller(&pods.service_account) {
            self.add(&Trait::Operator(&Account { namespace: home.to_owned(), name: pods.service_account }));
        }
        if let Some(instance) = meta.label(keys::INSTANCE) {
            self.add(&Trait::Release(home, instance));
            self.add(&Trait::Release("", instance));
        }
        if let Some(Release { name, namespaces, .. }) = Release::of(meta) {
            for place in &namespaces {
                self.add(&Trait::Release(place, &name));
            }
        }
    }

    pub fn have(&self, wanted: &Trait<'_>) -> bool {
        self.0.contains(&hash(wanted))
    }

    fn add(&mut self, found: &Trait<'_>) {
        self.0.insert(hash(found));
    }
}
