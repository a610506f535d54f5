//! The drain as a step function: from a record and a look at the namespace, to the next record and the next acts.

use std::collections::HashSet;

use jiff::Timestamp;

use super::abandon::{self, Strip};
use super::diagnosis::{self, Awaited, Finding, MAX_LISTED};
use super::inventory::{Inventory, Item};
use super::plan::Plan;
use super::policy::Policies;
use super::reasons::Evidence;
use super::refusals::Refusals;
use super::{evict, grants, ledger, summary};
use crate::api::keys;
use crate::api::teardown::{Action, Phase, Teardown, TeardownStatus};
use crate::decide::{count, duration};

/// A step borrows only from what was read of the namespace (`'a`).
#[derive(Clone, Copy)]
pub struct Situation<'a, 'b> {
    pub teardown: &'b Teardown,
    /// Whatever has the name now, read after the inventory. It may be a namesake.
    pub namespace: Option<&'a Item>,
    /// None if `needs_look` said so.
    pub inventory: Option<&'a Inventory>,
    pub policies: &'b Policies,
    pub refusals: &'b Refusals,
    pub evidence: &'b Evidence,
    /// The UIDs of the workloads that may be evicted, once that is due and has been worked out.
    pub evictable: Option<&'b HashSet<String>>,
    pub now: Timestamp,
}

/// The status must be stored before any act is carried out.
#[derive(Default)]
pub struct Step<'a> {
    pub status: TeardownStatus,
    /// Label the namespace as draining.
    pub latch: bool,
    pub delete: Vec<&'a Item>,
    pub strip: Vec<Strip<'a>>,
    /// Delete the namespace.
    pub finish: Option<Finish>,
    /// The first things awaited, blocked or not.
    pub findings: Vec<Finding>,
    /// The objects among those, for which evidence is worth gathering.
    pub suspects: Vec<&'a Item>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Finish {
    AsRequester,
    /// The drain took a RoleBinding of the requester's. If they are no longer authorized, Orderly stands in.
    AsRequesterOrOrderly,
}

impl Step<'_> {
    /// Such a step may rest only on a fresh look at every kind.
    pub fn is_irreversible(&self, before: &Teardown) -> bool {
        let newly_released = self.status.released_at.is_some() && !before.is_released();
        !self.delete.is_empty()
            || !self.strip.is_empty()
            || self.finish.is_some()
            || newly_released
            || self.status.phase.is_completed()
    }
}

impl<'a> Situation<'a, '_> {
    /// The namespace that the record is about, if it still exists.
    fn own_namespace(&self) -> Option<&'a Item> {
        self.namespace.filter(|namespace| namespace.meta.uid == self.teardown.spec.namespace.uid)
    }

    /// Listing every kind is the drain's main cost, and a namespace that is just ending needs none.
    pub fn needs_look(&self) -> bool {
        let Some(status) = &self.teardown.status else { return true };
        let is_unsettled = ledger::has_intents(status) || status.phase == Phase::Blocked;
        match self.own_namespace().map(|namespace| namespace.meta.deletion_timestamp) {
            _ if status.phase.is_completed() => false,
            Some(None) => !self.teardown.is_cancelled() || is_unsettled,
            None => is_unsettled || status.released_at.is_none() || status.unfinished > 0 || status.remaining > 0,
            Some(Some(since)) => {
                let has_new_entry = self.teardown.spec.abandon.len() > status.abandon_entries_applied as usize;
                is_unsettled || status.released_at.is_none() || has_new_entry || self.is_overdue(since)
            }
        }
    }
}

pub fn step<'a>(situation: &Situation<'a, '_>) -> Step<'a> {
    let mut step = Step { status: situation.teardown.status.clone().unwrap_or_default(), ..Step::default() };
    if step.status.phase.is_completed() {
        return step;
    }
    let namespace = situation.own_namespace();
    if let Some(inventory) = situation.inventory {
        let is_draining =
            namespace.is_some_and(|namespace| !namespace.meta.is_deleting()) && !situation.teardown.is_cancelled();
        ledger::settle(&mut step.status, inventory, namespace, is_draining);
    }
    match (namespace, situation.inventory) {
        // The verdict is final, so a list that has only just failed is tried again first.
        (None, Some(inventory)) if diagnosis::unlisted(inventory, situation).iter().any(|found| !found.is_blocked) => {
            return step;
        }
        (None, _) => complete(&mut step.status, situation),
        (Some(namespace), _) if namespace.meta.is_deleting() => follow(&mut step, namespace, situation),
        (Some(_), _) if situation.teardown.is_cancelled() => {
            step.status.released_at = None;
            report(&mut step, Phase::Cancelled, Vec::new(), 0);
        }
        (Some(namespace), Some(inventory)) => drain(&mut step, namespace, inventory, situation),
        (Some(_), None) => {}
    }
    step.status.message = summary::message(&step, situation);
    step
}

/// The namespace is Active.
fn drain<'a>(step: &mut Step<'a>, namespace: &'a Item, inventory: &'a Inventory, situation: &Situation<'a, '_>) {
    let Situation { teardown, refusals, now, .. } = *situation;
    // A record with no requester was made for a namespace already Terminating. It never starts a deletion.
    let Some(requester) = &teardown.spec.requester else { return };
    let plan = Plan::new(inventory, situation.policies);
    note_look(&mut step.status, &plan, inventory, now);
    extend(&mut step.status.grants_at_risk, grants::at_risk(inventory, &plan, requester), grants::MAX_GRANTS);

    let is_out_of_time = situation
        .policies
        .hand_over_after()
        .is_some_and(|limit| duration::between(teardown.spec.requested_at, now) >= limit);
    if (plan.is_empty() && inventory.is_complete()) || is_out_of_time || teardown.spec.action == Some(Action::HandOver)
    {
        step.status.unfinished = count(plan.cleanups() + inventory.failures.len());
        return release(step, namespace, inventory, situation);
    }
    (step.status.released_at, step.status.unfinished) = (None, 0);

    let awaited = diagnosis::awaited_in_drain(&plan, situation);
    // Nothing is touched until the latch is seen, for only then can no crash let the namespace go Terminating.
    step.latch = namespace.meta.label(keys::DRAINING) != Some("true");
    if !step.latch {
        step.strip = abandon::record(&mut step.status, &awaited, inventory, situation);
        let is_applying_entry = teardown.spec.abandon.len() > step.status.abandon_entries_applied as usize;
        if inventory.is_complete() && !is_applying_entry {
            let front = plan.front().iter().map(|place| place.item).filter(|item| !item.meta.is_deleting());
            let evicted = evictions(&mut step.status, inventory, situation);
            step.delete = ledger::announce(
                &mut step.status,
                front.chain(evicted).filter(|item| refusals.may_try(&item.meta.uid, now)),
            );
        }
    }
    diagnose(step, Phase::Draining, &awaited, diagnosis::unlisted(inventory, situation), Some(&plan), situation);
}

fn note_look(status: &mut TeardownStatus, plan: &Plan<'_>, inventory: &Inventory, now: Timestamp) {
    status.unseen.clone_from(&inventory.stale);
    let resources: HashSet<_> = plan.places.iter().map(|place| &place.item.resource).collect();
    extend(&mut status.resources, resources.into_iter().map(|resource| resource.qualified()), usize::MAX);
    if inventory.is_complete() {
        status.remaining = count(plan.cleanups());
        if status.fewest_remaining.is_none_or(|fewest| status.remaining < fewest) {
            (status.fewest_remaining, status.last_progress_at) = (Some(status.remaining), Some(now));
        }
    }
}

fn extend(list: &mut Vec<String>, more: impl IntoIterator<Item = String>, limit: usize) {
    list.extend(more);
    list.sort();
    list.dedup();
    list.truncate(limit);
}

fn evictions<'a>(
    status: &mut TeardownStatus,
    inventory: &'a Inventory,
    situation: &Situation<'_, '_>,
) -> Vec<&'a Item> {
    let Some(evictable) = situation.evictable.filter(|_| evict::is_due(status, situation.policies, situation.now))
    else {
        return Vec::new();
    };
    let workloads: Vec<&Item> = inventory.items.iter().filter(|item| evictable.contains(&item.meta.uid)).collect();
    // More than one batch stays due, so that the rest follow at once.
    if workloads.len() < ledger::MAX_DELETING {
        status.evicted_at = Some(situation.now);
    }
    workloads
}

fn release<'a>(step: &mut Step<'a>, namespace: &'a Item, inventory: &Inventory, situation: &Situation<'_, '_>) {
    step.status.released_at.get_or_insert(situation.now);
    // These can hold a Terminating namespace, and a manual /finalize would strand them: its end then needs a look.
    let can_linger = |item: &&Item| !item.meta.finalizers.is_empty() || item.kind().is("", "Pod");
    step.status.remaining = count(inventory.items.iter().filter(can_linger).count());
    if situation.refusals.may_try(&namespace.meta.uid, situation.now) {
        step.finish = Some(if grants::were_taken(&step.status, inventory) {
            Finish::AsRequesterOrOrderly
        } else {
            Finish::AsRequester
        });
    }
    let refused = situation.refusals.get(&namespace.meta.uid).map(|refusal| Finding {
        entry: diagnosis::entry(namespace, refusal.since, &refusal.reason),
        is_blocked: refusal.is_firm || situation.is_overdue(refusal.since),
    });
    let blocked = refused.iter().filter(|finding| finding.is_blocked).count();
    report(step, Phase::Draining, refused.into_iter().collect(), blocked);
}

/// The namespace is Terminating.
fn follow<'a>(step: &mut Step<'a>, namespace: &'a Item, situation: &Situation<'a, '_>) {
    note_if_cut_short(&mut step.status, situation);
    let Some(inventory) = situation.inventory else { return report(step, Phase::Terminating, Vec::new(), 0) };
    if inventory.is_complete() {
        step.status.remaining = count(inventory.items.len());
    }
    let awaited = diagnosis::awaited_in_terminating(inventory, namespace, situation);
    step.strip = abandon::record(&mut step.status, &awaited, inventory, situation);
    let since = namespace.meta.deletion_timestamp.unwrap_or(situation.now);
    let others =
        [diagnosis::unlisted(inventory, situation), diagnosis::dead_api_services(inventory, since, situation)].concat();
    diagnose(step, Phase::Terminating, &awaited, others, None, situation);
}

/// A namespace that left Active before its release had its latch lifted by hand, or never got one.
/// Operators may then drop their finalizers without cleaning up, so what was left counts as unfinished.
fn note_if_cut_short(status: &mut TeardownStatus, situation: &Situation<'_, '_>) {
    if status.released_at.is_none() && situation.teardown.spec.requester.is_some() {
        let left = situation.inventory.map_or(0, |inventory| Plan::new(inventory, situation.policies).cleanups());
        status.unfinished = status.remaining.max(count(left)).max(1);
    }
    status.released_at.get_or_insert(situation.now);
}

/// The namespace is gone. Anything still listed under its name was stranded, unless a namesake made it.
fn complete(status: &mut TeardownStatus, situation: &Situation<'_, '_>) {
    note_if_cut_short(status, &Situation { inventory: None, ..*situation });
    if let Some(inventory) = situation.inventory {
        let namesake_since = situation.namespace.and_then(|namesake| namesake.meta.creation_timestamp);
        let stranded = inventory
            .items
            .iter()
            .filter(|item| namesake_since.is_none() || item.meta.creation_timestamp < namesake_since);
        status.unfinished = status.unfinished.max(count(stranded.count()));
        let failed = inventory.failures.iter().map(|failure| failure.resource.qualified());
        extend(&mut status.unseen, failed.chain(inventory.stale.iter().cloned()), MAX_LISTED);
    }
    let has_residue = status.abandoned_count > 0 || status.unfinished > 0 || !status.unseen.is_empty();
    status.phase = if has_residue { Phase::CompletedWithResidue } else { Phase::Completed };
    (status.remaining, status.blocked_count, status.completed_at) = (0, 0, Some(situation.now));
    status.blocked_resources.clear();
}

fn diagnose<'a>(
    step: &mut Step<'a>,
    phase: Phase,
    awaited: &[Awaited<'a>],
    mut findings: Vec<Finding>,
    plan: Option<&Plan<'_>>,
    situation: &Situation<'_, '_>,
) {
    let blocked = findings.iter().filter(|finding| finding.is_blocked).count()
        + awaited.iter().filter(|awaited| awaited.is_blocked).count();
    step.suspects = diagnosis::foremost(awaited).map(|awaited| awaited.item).collect();
    findings.extend(diagnosis::foremost(awaited).map(|awaited| diagnosis::describe(awaited, plan, situation)));
    report(step, phase, findings, blocked);
}

fn report(step: &mut Step<'_>, phase: Phase, mut findings: Vec<Finding>, blocked: usize) {
    findings.sort_by_key(|finding| !finding.is_blocked);
    findings.truncate(MAX_LISTED);
    step.status.phase = if blocked > 0 { Phase::Blocked } else { phase };
    step.status.blocked_count = count(blocked);
    step.status.blocked_resources =
        findings.iter().filter(|finding| finding.is_blocked).map(|finding| finding.entry.clone()).collect();
    step.findings = findings;
}

/// A clean record expires after a day. One with residue stays.
pub fn expires_at(status: &TeardownStatus) -> Option<Timestamp> {
    status
        .completed_at
        .filter(|_| status.phase == Phase::Completed)
        .map(|at| duration::after(at, std::time::Duration::from_hours(24)))
}
