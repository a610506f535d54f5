//! Writes the status of rules, and only when it has changed.

use std::collections::BTreeSet;
use std::time::Duration;

use futures::stream;
use jiff::Timestamp;
use serde_json::Value;
use tokio::sync::watch;

use super::progress::Progress;
use super::{Context, Registered};
use crate::api::{Meta, Readiness, RestMapper, RuleStatus, status_of};
use crate::k8s::kinds::RULES;
use crate::ownership::decide::readiness::{self, Tally};
use crate::ownership::decide::{Compiled, RuleSet};
use crate::runtime::Backoff;
use crate::runtime::metrics::METRICS;
use crate::runtime::queue::{changes, run_single};

/// Counts change with every adoption, and are not written more often than this.
const THROTTLE: Duration = Duration::from_millis(300);
const BACKOFF: Backoff = Backoff(Duration::from_secs(1), Duration::from_secs(5));

pub async fn run(context: &Context, registered: Registered, progress: watch::Receiver<Progress>) {
    let triggers = [changes(&context.rules), changes(&registered), changes(&progress)];
    let mut exported = BTreeSet::new();
    let reconcile = async || {
        let (rule_set, mapper) = registered.borrow().clone().unzip();
        let updates: Vec<(Meta, RuleStatus)> = {
            let (objects, progress) = (context.rules.borrow(), progress.borrow());
            let names: BTreeSet<String> = objects.iter().flat_map(|all| all.keys().cloned()).collect();
            exported.difference(&names).for_each(|name: &String| unexport(name));
            exported = names;
            let objects = objects.iter().flat_map(|all| all.values());
            objects
                .filter_map(|object| rule_update(object, rule_set.as_deref()?, &progress, mapper.as_deref()?))
                .collect()
        };
        let written = context.cluster.set_statuses(&RULES, &updates).await;
        tokio::time::sleep(if updates.is_empty() { THROTTLE / 10 } else { THROTTLE }).await;
        written.map(|()| None)
    };
    run_single(stream::select_all(triggers), BACKOFF, reconcile).await;
}

fn rule_update(
    object: &Value,
    registered: &RuleSet,
    progress: &Progress,
    mapper: &RestMapper,
) -> Option<(Meta, RuleStatus)> {
    let meta = Meta::of(object)?;
    let recompiled: Compiled;
    // A rule is ready only once the webhooks of this very generation are registered.
    let compiled = match registered.entries().get(&meta.name)? {
        current @ Ok(rule) => (rule.uid == meta.uid && rule.generation == meta.generation).then_some(current)?,
        Err(problems) => {
            recompiled = RuleSet::entry(object).1.and_then(|_| Err(problems.clone()));
            &recompiled
        }
    };
    let before = status_of::<RuleStatus>(object);
    let tally = progress.counts.get(meta.name.as_str()).copied().unwrap_or_default();
    let watch = progress.watches.0.get(meta.name.as_str()).cloned();
    // The stored watch must be kept until the reconciler has caught up with this generation.
    if compiled.as_ref().is_ok_and(|rule| rule.acts())
        && watch.as_ref().is_none_or(|watch| watch.generation != meta.generation)
    {
        return None;
    }
    let (reason, message) = readiness::of_rule(compiled, before.budget.as_ref(), tally, mapper);
    let conditions = reason.conditions(&before.conditions, &message, Timestamp::now());

    let rule = || ("rule", meta.name.clone());
    METRICS.rule_ready.get_or_create(&[rule()]).set((reason == Readiness::Active).into());
    METRICS.rule_halted.get_or_create(&[rule()]).set((reason == Readiness::Halted).into());
    for (state, count) in STATES.into_iter().zip([tally.owned, tally.ownerless, tally.unknown]) {
        METRICS.objects.get_or_create(&[rule(), ("state", state.to_owned())]).set(count.into());
    }
    let Tally { matched, owned, ownerless, unknown, .. } = tally;
    let observed_generation = Some(meta.generation);
    let status =
        RuleStatus { observed_generation, conditions, matched, owned, ownerless, unknown, watch, ..before.clone() };
    (status != before).then_some((meta, status))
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
