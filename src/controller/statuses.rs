//! Writes the status of rules and policies, and only when it has changed.

use std::collections::BTreeSet;
use std::time::Duration;

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::watch;

use super::Context;
use super::ownership::Progress;
use super::registration::Registered;
use crate::api::meta::Meta;
use crate::api::policy::PolicyStatus;
use crate::api::rule::RuleStatus;
use crate::cluster::kinds::{POLICIES, RULES};
use crate::cluster::watch::Mirror;
use crate::decide::catalog::Catalog;
use crate::decide::ownership::readiness::{self, ACTIVE, Tally};
use crate::decide::ownership::rulebook::{Compiled, Rulebook};
use crate::decide::resource::Resource;
use crate::decide::teardown::policy::Policy;
use crate::metrics::METRICS;

/// Counts change with every adoption, and are not written more often than this.
const THROTTLE: Duration = Duration::from_millis(300);
const RETRY: Duration = Duration::from_secs(5);

/// The object as it was read, and the fields of its status to write.
type Update = (Meta, Value);

pub async fn of_rules(
    context: &Context,
    mut registered: watch::Receiver<Registered>,
    mut counts: watch::Receiver<Progress>,
) {
    let (mut rules, mut catalogs) = (context.rules.clone(), context.discovery.subscribe());
    let mut exported = BTreeSet::new();
    loop {
        let (rulebook, catalog) = (registered.borrow_and_update().clone(), catalogs.borrow_and_update().clone());
        let updates: Vec<Update> = {
            let (objects, counts) = (rules.borrow_and_update(), counts.borrow_and_update());
            let names: BTreeSet<String> = objects.iter().flat_map(|all| all.keys().cloned()).collect();
            exported.difference(&names).for_each(|name: &String| unexport(name));
            exported = names;
            let objects = objects.iter().flat_map(|all| all.values());
            objects.filter_map(|object| rule_update(object, rulebook.as_deref()?, &counts, &catalog)).collect()
        };
        let has_failed = write(context, &RULES, updates).await;
        tokio::select! {
            Ok(()) = rules.changed() => {}
            Ok(()) = registered.changed() => {}
            Ok(()) = counts.changed() => {}
            Ok(()) = catalogs.changed() => {}
            () = tokio::time::sleep(RETRY), if has_failed => {}
        }
    }
}

fn rule_update(object: &Value, registered: &Rulebook, progress: &Progress, catalog: &Catalog) -> Option<Update> {
    let meta = Meta::of(object)?;
    let recompiled: Compiled;
    // A rule is ready only once the entries of this very generation are registered.
    let compiled = match registered.entries().get(&meta.name)? {
        current @ Ok(rule) => (rule.uid == meta.uid && rule.generation == meta.generation).then_some(current)?,
        Err(problems) => {
            recompiled = Rulebook::entry(object).1.and_then(|_| Err(problems.clone()));
            &recompiled
        }
    };
    let before = RuleStatus::deserialize(&object["status"]).unwrap_or_default();
    let tally = progress.counts.get(meta.name.as_str()).copied().unwrap_or_default();
    let watch = progress.watches.0.get(meta.name.as_str()).cloned();
    // The stored watch must stand until the reconciler has caught up with this generation.
    if compiled.as_ref().is_ok_and(|rule| rule.acts())
        && watch.as_ref().is_none_or(|watch| watch.generation != meta.generation)
    {
        return None;
    }
    let (reason, message) = readiness::of_rule(compiled, before.budget.as_ref(), tally, catalog);
    let conditions = readiness::conditions(&before.conditions, reason, &message, Timestamp::now());

    let rule = || ("rule", meta.name.clone());
    METRICS.rule_ready.get_or_create(&[rule()]).set((reason == ACTIVE).into());
    METRICS.rule_halted.get_or_create(&[rule()]).set((reason == "Halted").into());
    for (state, count) in STATES.into_iter().zip([tally.owned, tally.ownerless, tally.unknown]) {
        METRICS.objects.get_or_create(&[rule(), ("state", state.to_owned())]).set(count.into());
    }
    let Tally { matched, owned, ownerless, unknown, .. } = tally;
    let observed_generation = Some(meta.generation);
    let status =
        RuleStatus { observed_generation, conditions, matched, owned, ownerless, unknown, watch, ..before.clone() };
    (status != before).then(|| (meta, json!(status)))
}

const STATES: [&str; 3] = ["owned", "ownerless", "unknown"];

fn unexport(name: &str) {
    let rule = || ("rule", name.to_owned());
    METRICS.rule_ready.remove(&[rule()]);
    METRICS.rule_halted.remove(&[rule()]);
    for state in STATES {
        METRICS.objects.remove(&[rule(), ("state", state.to_owned())]);
    }
}

pub async fn of_policies(context: &Context, mut policies: Mirror) {
    loop {
        let updates =
            policies.borrow_and_update().iter().flat_map(|all| all.values()).filter_map(policy_update).collect();
        let has_failed = write(context, &POLICIES, updates).await;
        tokio::select! {
            Ok(()) = policies.changed() => {}
            () = tokio::time::sleep(RETRY), if has_failed => {}
        }
    }
}

fn policy_update(object: &Value) -> Option<Update> {
    let meta = Meta::of(object)?;
    let before = PolicyStatus::deserialize(&object["status"]).unwrap_or_default();
    let (reason, message) = Policy::compile(object)
        .map_or_else(|problems| ("Invalid", problems.to_string()), |_| (ACTIVE, "the policy is in force".to_owned()));
    let conditions = readiness::conditions(&before.conditions, reason, &message, Timestamp::now());
    let status = PolicyStatus { observed_generation: Some(meta.generation), conditions };
    (status != before).then(|| (meta, json!(status)))
}

/// Whether any write failed. A conflict is none: the change that caused it brings another round.
async fn write(context: &Context, resource: &Resource, updates: Vec<Update>) -> bool {
    let mut has_failed = false;
    for (meta, status) in &updates {
        let result = context.cluster.set_status(resource.named(&meta.name), &meta.resource_version, status).await;
        if let Some(error) = result.err().filter(|error| !error.is_outdated()) {
            tracing::warn!(%error, kind = resource.kind.kind, name = meta.name, "cannot write a status");
            has_failed = true;
        }
    }
    tokio::time::sleep(if updates.is_empty() { THROTTLE / 10 } else { THROTTLE }).await;
    has_failed
}
