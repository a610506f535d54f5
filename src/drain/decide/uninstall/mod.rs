//! The drain of a Helm release, or of the objects in a file. It orders, widens and reports as a namespace's does,
//! but deletes only the objects that the requester is about to delete anyway.

pub mod contents;
pub mod signs;
#[cfg(test)]
mod tests;
pub mod waiting;

use std::collections::HashSet;

use jiff::Timestamp;

pub use self::contents::Contents;
use super::step::{abandon, close, delete, diagnose, note_inventory, record, report, summary, unfinished};
use super::widen::Widening;
use super::{Observed, Plan, Step, diagnosis, protect};
use crate::api::teardown::Action;
use crate::api::{GroupKind, Item, Phase, Teardown, TeardownStatus};
use crate::relations::Policies;
use crate::relations::helm::State;
use crate::relations::kinds::{is_credential, is_workload};
use crate::util::duration;

/// When Helm is let through, whatever is left. Time in which it was not asking does not count.
pub fn ends_at(teardown: &Teardown, policies: &Policies) -> Timestamp {
    let limit = policies.hand_over_after().map_or(policies.hold_for(), |after| after.min(policies.hold_for()));
    match &teardown.status {
        Some(TeardownStatus { paused_at: Some(_), phase: Phase::Draining, .. }) => Timestamp::MAX,
        Some(TeardownStatus { resumed_at: Some(at), .. }) => duration::after(*at, limit),
        _ => duration::after(teardown.spec.requested_at, limit),
    }
}

/// `contents` must be what `observed.inventory` is from. Without them, only the end of the uninstall is looked for.
pub fn step<'a>(observed: &Observed<'a, '_>, contents: Option<&'a Contents>, state: State) -> Step<'a> {
    let Observed { teardown, now, .. } = *observed;
    let mut step = Step { status: teardown.status.clone().unwrap_or_default(), ..Step::default() };
    if teardown.is_closed() {
        return step;
    }
    let is_draining =
        matches!(state, State::Uninstalling | State::Unattended) && !teardown.is_cancelled() && !teardown.is_released();
    if let Some(contents) = contents {
        record::settle(&mut step.status, &contents.inventory, None, is_draining);
    }
    match (state, contents) {
        (State::Uninstalled, _) => {
            // Helm went on while Orderly was down, so the operator may have gone first.
            if step.status.released_at.is_none() {
                step.status.unfinished = step.status.remaining.max(1);
            }
            close(&mut step.status, now);
        }
        (State::Superseded, _) => {
            step.status.completed_at = Some(now);
            report(&mut step, Phase::Cancelled, Vec::new(), 0);
        }
        _ if teardown.is_cancelled() => report(&mut step, Phase::Cancelled, Vec::new(), 0),
        (_, Some(contents)) if is_draining => advance(&mut step, contents, observed, state),
        _ => return step,
    }
    if !matches!(step.status.phase, Phase::Draining | Phase::Blocked) {
        step.status.next_step = None;
    }
    let first = step.findings.first().map(|finding| &finding.entry);
    step.status.message = summary::message(&step.status, first, &teardown.spec);
    step
}

fn advance<'a>(step: &mut Step<'a>, contents: &'a Contents, observed: &Observed<'a, '_>, state: State) {
    let (Observed { teardown, policies, now, .. }, inventory) = (*observed, &contents.inventory);
    let is_release = teardown.spec.release.is_some();
    let must_end = (is_release && now >= ends_at(teardown, policies)) || teardown.spec.action == Some(Action::HandOver);
    let protected = protect::findings(contents.members().iter(), inventory, teardown.spec.requested_at);
    if !protected.is_empty() && !must_end {
        let count = protected.len();
        return report(step, Phase::Draining, protected, count);
    }
    let plan = Plan::new(inventory, policies);
    let remaining = step.status.remaining;
    note_inventory(&mut step.status, &plan, inventory, observed);
    let widening = Widening::new(&step.status, &plan, observed).only(contents.dispensable());
    let mut awaited = diagnosis::awaited_in_drain(&plan, observed);

    // Once a cleanup is overdue, only what it needs is worth keeping from Helm.
    let overdue = awaited.iter().filter(|it| it.is_blocked && is_release && inventory.is_complete());
    let overdue_at = overdue.map(|it| duration::after(it.since, policies.blocked_after())).min();
    let operators = observed.operators.filter(|_| overdue_at.is_some());
    let is_unneeded = operators.is_some_and(|operators| !contents.is_needed(&plan, operators));
    let is_done = inventory.is_complete()
        && contents.later_namespaces().next().is_none()
        && (plan.is_empty() || widening.is_futile(&step.status));
    if is_done || is_unneeded || must_end {
        step.status.unfinished = unfinished(&plan, inventory);
        (step.status.released_at, step.status.paused_at) = (Some(now), None);
        return report(step, Phase::Terminating, Vec::new(), 0);
    }

    step.removal = abandon::record(&mut step.status, &awaited, inventory, observed);
    if state == State::Unattended {
        step.status.paused_at.get_or_insert(now);
    } else if inventory.is_complete() && teardown.spec.abandon.len() <= step.status.abandon_entries_applied as usize {
        step.status.resumed_at = step.status.paused_at.take().map(|_| now).or(step.status.resumed_at);
        let front = front(contents, &plan, &step.status, observed);
        delete(step, front.into_iter(), &widening, observed);
        if let Some(operators) = operators {
            let is_due = step.status.widened_at < overdue_at;
            let taken = widening.take_unneeded(&mut step.status, operators, is_due);
            step.take(&taken);
        }
    }
    step.needs_operators |=
        overdue_at.is_some() && (step.status.widened_at < overdue_at || remaining != step.status.remaining);
    // Helm fails once the drain is blocked, so a slow cleanup first gets about as long as Helm's retries last.
    for it in awaited.iter_mut().filter(|_| is_release) {
        it.is_blocked &= now >= duration::after(it.since, policies.blocked_after().saturating_mul(5) / 2);
    }
    diagnose(step, Phase::Draining, &awaited, diagnosis::unlisted(inventory, observed), Some(&plan), observed);
}

/// What to delete for the first stage. Namespaces wait for the others, unless those may be waiting for them.
fn front<'a>(
    contents: &'a Contents,
    plan: &Plan<'a>,
    status: &TeardownStatus,
    observed: &Observed<'_, '_>,
) -> Vec<&'a Item> {
    let first = plan.front().iter().map(|place| place.item);
    let pending = first.filter(|item| contents.is_member(item) || !item.meta.is_deleting());
    let mut front: Vec<&Item> = pending.filter_map(|item| contents.target(item)).collect();
    let stalled_for = status.last_progress_at.map(|at| duration::between(at, observed.now)).unwrap_or_default();
    if stalled_for >= observed.policies.evict_after() {
        let is_essential = |kind: &GroupKind| is_workload(kind) || is_credential(kind);
        front.extend(contents.later_namespaces().filter(|namespace| !contents.hosts(namespace, is_essential)));
    }
    // The drain of the Namespace that holds every cleanup keeps what they need, and can widen to what is not listed.
    // A release needs no such step, since Helm is let through after `holdFor`.
    if observed.teardown.spec.release.is_none() && stalled_for >= observed.policies.widen_after() {
        let to_go = plan.to_go().into_iter().map(|index| &plan.graph[index].meta.namespace);
        let homes: HashSet<&String> = to_go.chain(contents.later_namespaces().map(|it| &it.meta.name)).collect();
        front.extend(contents.namespaces().filter(|it| homes.len() == 1 && homes.contains(&it.meta.name)));
    }
    let mut seen = HashSet::new();
    front.into_iter().filter(|item| seen.insert(&item.meta.uid)).collect()
}
