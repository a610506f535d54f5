//! CRDs whose operator has been removed. Many never had one in the cluster, so there must be a sign of the removal.

use std::collections::HashMap;

use super::access::Access;
use super::cause::Cause;
use super::facts::Facts;
use super::releases::Fate;
use super::suspect::{Leftover, Suspect};
use super::workloads::{Trait, telling_words};
use crate::api::Resource;
use crate::relations::kinds::vendor_of_group;
use crate::relations::rbac::Account;
use crate::util::text::counted;

pub struct Crd {
    pub object: Suspect,
    pub is_written_by_helm: bool,
}

pub fn leftovers(crds: &[Crd], access: &Access, facts: &Facts<'_>) -> Vec<Leftover> {
    if !facts.has_listed(&Cause::EmptyCrd.needs()) {
        return Vec::new();
    }
    let mut counts: HashMap<&Resource, usize> = facts.scan.survey.listed.iter().map(|it| (&**it, 0)).collect();
    for object in facts.scan.survey.objects.iter().filter(|object| object.resource.is_custom()) {
        counts.entry(&object.resource).and_modify(|count| *count += 1);
    }
    let counts: HashMap<String, usize> = counts.into_iter().map(|(kind, count)| (kind.qualified(), count)).collect();
    let judge = |crd: &Crd| {
        let why = why_unattended(crd, access, facts)?;
        let (cause, objects) = match counts.get(&*crd.object.name) {
            Some(0) => (Cause::EmptyCrd, String::new()),
            Some(count) => (Cause::CrdWithObjects, format!("; it has {}", counted(*count, "object"))),
            None => (Cause::CrdWithObjects, "; its objects could not be listed".to_owned()),
        };
        Some(crd.object.left(cause, why + &objects))
    };
    crds.iter().filter_map(judge).collect()
}

fn why_unattended(Crd { object, is_written_by_helm }: &Crd, access: &Access, facts: &Facts<'_>) -> Option<String> {
    let ((_, group), fate) = (object.name.split_once('.')?, facts.fate(object));
    let accounts = |group| access.grants_in(group).flat_map(|grant| &grant.accounts);
    let exists = |it: &Account| !facts.is_gone("ServiceAccount", &it.namespace, &it.name);
    let is_wanted = fate > Fate::Unknown || (fate == Fate::Unknown && object.release.is_some());
    if is_wanted || accounts(group).any(exists) || access.has_system_user(group) {
        return None;
    }
    let almighty: Vec<&Account> = accounts("*").filter(|it| facts.workloads.have(&Trait::Operator(it))).collect();
    let is_alike = |it: &&Account| {
        telling_words(vendor_of_group(group)).any(|word| it.name.contains(word) || it.namespace.contains(word))
    };
    if almighty.iter().any(is_alike) || access.grants_in(group).any(|it| facts.fate(&it.binding) == Fate::Changing) {
        return None;
    }
    // What is in a chart's crds/ names no release, and may be for a feature that is turned off.
    let may_have_a_chart = || {
        !almighty.is_empty()
            || !facts.has_listed(&Cause::Hook.needs())
            || object.created.is_none_or(|created| facts.releases.has_install_after(created))
            || telling_words(vendor_of_group(group)).any(|word| facts.workloads.have(&Trait::Word(word)))
    };
    let homes: Vec<&str> = accounts(group).map(|it| &*it.namespace).collect();
    let why = match accounts(group).next() {
        Some(Account { namespace, name }) => format!("its operator's ServiceAccount {namespace}/{name} is gone"),
        None if fate <= Fate::History => format!("no ServiceAccount has a role for {group}"),
        None if *is_written_by_helm && !may_have_a_chart() => {
            format!("Helm installed it, and no ServiceAccount has a role for {group}")
        }
        None => return None,
    };
    facts.is_settled(object, &homes, false).then(|| why + &facts.release_clause(object))
}
