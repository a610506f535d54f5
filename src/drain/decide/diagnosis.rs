//! What a deletion is waiting for, since when, and what waits behind it.

use std::collections::HashSet;

use jiff::Timestamp;

use super::reasons::{foreign_spec_finalizers, reason};
use super::{Inventory, Observed, Plan};
use crate::api::Unlisted;
use crate::api::{Blocked, Item};
use crate::relations::finalizers::has_third_party;
use crate::util::{count, text};

pub const MAX_LISTED: usize = 50;
const MAX_BEHIND: usize = 5;
const MAX_FINALIZERS: usize = 8;
const MAX_REASON_BYTES: usize = 700;

pub struct Awaited<'a> {
    pub item: &'a Item,
    pub since: Timestamp,
    pub is_blocked: bool,
    /// Its index in the plan's first stage, or that of its owner.
    place: Option<usize>,
}

/// Something that the deletion waits for, as `status.blockedResources` would show it.
#[derive(Clone, Debug)]
pub struct Finding {
    pub entry: Blocked,
    pub is_blocked: bool,
}

impl<'a> Awaited<'a> {
    /// `start` is when the waiting began at the earliest.
    fn new(item: &'a Item, start: Timestamp, place: Option<usize>, observed: &Observed<'_, '_>) -> Self {
        let refused = || observed.failures.get(&item.meta.uid).map(|refusal| refusal.since);
        let asked = item.meta.deletion_timestamp.or_else(refused);
        // In a drain, an object that has been neither deleted nor refused has not been waited for yet.
        let since = asked.unwrap_or(if place.is_some() { observed.now } else { start }).max(start);
        let since = if item.meta.is_deleting() {
            since
        } else {
            observed.first_reported(&item.kind().kind, &item.meta.name, since)
        };
        Self { item, since, is_blocked: observed.is_overdue(since), place }
    }
}

/// The objects of the plan's first stage, and their dependents that are being deleted with them.
pub fn awaited_in_drain<'a>(plan: &Plan<'a>, observed: &Observed<'_, '_>) -> Vec<Awaited<'a>> {
    let start = observed.teardown.spec.requested_at;
    let front = || plan.front().iter().enumerate();
    let children = front().filter(|(_, place)| place.item.meta.is_deleting()).flat_map(|(at, place)| {
        plan.owned_by(place)
            .filter(|child| child.meta.is_deleting() && has_third_party(&child.meta))
            .map(move |child| (at, child))
    });
    let mut seen = HashSet::new();
    let all =
        front().map(|(at, place)| (at, place.item)).chain(children).filter(|(_, item)| seen.insert(&item.meta.uid));
    all.map(|(at, item)| Awaited::new(item, start, Some(at), observed)).collect()
}

/// Everything left in a Terminating namespace, and the Namespace if it has finalizers of its own.
pub fn awaited_in_terminating<'a>(
    inventory: &'a Inventory,
    namespace: &'a Item,
    observed: &Observed<'_, '_>,
) -> Vec<Awaited<'a>> {
    let start = namespace.meta.deletion_timestamp.unwrap_or(observed.now);
    let is_held = !namespace.meta.finalizers.is_empty() || foreign_spec_finalizers(namespace).next().is_some();
    let is_unexplained = inventory.items.is_empty() && inventory.stale.is_empty() && inventory.is_complete();
    let all = inventory.items.iter().chain((is_held || is_unexplained).then_some(namespace));
    let mut awaited: Vec<Awaited<'_>> = all.map(|item| Awaited::new(item, start, None, observed)).collect();
    awaited.sort_by_key(|awaited| (!has_third_party(&awaited.item.meta), awaited.item.meta.finalizers.is_empty()));
    awaited
}

/// Up to `MAX_LISTED` of the awaited objects, blocked ones first.
pub fn foremost<'s, 'a>(awaited: &'s [Awaited<'a>]) -> impl Iterator<Item = &'s Awaited<'a>> {
    let blocked = awaited.iter().filter(|awaited| awaited.is_blocked);
    blocked.chain(awaited.iter().filter(|awaited| !awaited.is_blocked)).take(MAX_LISTED)
}

pub fn describe(awaited: &Awaited<'_>, plan: Option<&Plan<'_>>, observed: &Observed<'_, '_>) -> Finding {
    let item = awaited.item;
    let place = plan.zip(awaited.place).map(|(plan, at)| (plan, &plan.front()[at]));
    let behind = place.map_or_else(Vec::new, |(plan, place)| {
        let owner = (place.item.meta.uid != item.meta.uid).then_some(place.item);
        owner.into_iter().chain(plan.behind(place)).collect()
    });
    let refusal = observed.failures.get(&item.meta.uid).map(|refusal| refusal.reason.as_str());
    let entry = Blocked {
        waiting_behind: behind.iter().take(MAX_BEHIND).map(ToString::to_string).collect(),
        waiting_behind_count: count(behind.len()),
        namespace: observed.other_namespace(item),
        ..entry(item, awaited.since, &reason(item, refusal, observed.evidence, observed.namespace))
    };
    Finding { entry, is_blocked: awaited.is_blocked }
}

pub fn entry(item: &Item, since: Timestamp, reason: &str) -> Blocked {
    let finalizers = item.meta.finalizers.iter().cloned().chain(foreign_spec_finalizers(item));
    Blocked {
        finalizers: finalizers.take(MAX_FINALIZERS).map(|name| text::excerpt(&name, 320)).collect(),
        ..bare(item.resource.api_version(), &item.kind().kind, &item.meta.name, since, reason)
    }
}

fn bare(api_version: String, kind: &str, name: &str, since: Timestamp, reason: &str) -> Blocked {
    let (kind, name, reason) = (kind.to_owned(), name.to_owned(), text::excerpt(reason, MAX_REASON_BYTES));
    // To the second, as the API server's own times are.
    let since = Timestamp::from_second(since.as_second()).unwrap_or(since);
    Blocked { api_version, kind, name, since, reason, ..Blocked::default() }
}

/// Kinds that cannot be listed, which hold up a drain and a Terminating namespace alike.
pub fn unlisted(inventory: &Inventory, observed: &Observed<'_, '_>) -> Vec<Finding> {
    let describe = |failure: &Unlisted| {
        let kind = &failure.resource.kind.kind;
        let since = observed.failures.get(&failure.resource.qualified()).map_or(observed.now, |refusal| refusal.since);
        let terminating_since = observed.namespace.and_then(|namespace| namespace.meta.deletion_timestamp);
        let since = observed.first_reported(kind, "*", terminating_since.unwrap_or(since));
        let entry =
            bare(failure.resource.api_version(), kind, "*", since, &format!("cannot be listed: {}", failure.error));
        Finding { entry, is_blocked: observed.is_overdue(since) }
    };
    inventory.failures.iter().map(describe).collect()
}

/// Kubernetes finishes no namespace while any APIService is down.
pub fn dead_api_services(inventory: &Inventory, since: Timestamp, observed: &Observed<'_, '_>) -> Vec<Finding> {
    let describe = |name: &String| {
        let reason = format!(
            "it is down, and Kubernetes finishes no namespace until it is repaired or removed (kubectl describe apiservice {name})"
        );
        let entry = bare("apiregistration.k8s.io/v1".to_owned(), "APIService", name, since, &reason);
        Finding { entry, is_blocked: observed.is_overdue(since) }
    };
    inventory.stale.iter().map(describe).collect()
}
