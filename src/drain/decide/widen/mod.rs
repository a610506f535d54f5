//! While a drain makes no progress, it deletes more of what the namespace's deletion would take anyway.
//!
//! Kubernetes deletes everything at once, which satisfies a finalizer that waits for another object to go. A drain
//! deletes one stage at a time, and would wait for ever. But a healthy cleanup can be silent for minutes too, so the
//! first step takes only what such a cleanup is unlikely to need. This file says when; `steps` says what.

pub mod forecast;
mod history;
mod spared;
mod steps;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use jiff::Timestamp;

use self::history::History;
use self::spared::Stall;
use super::step::record;
use super::waiting::reconciler_asked_at;
use super::{Observed, Plan};
use crate::api::teardown::{Escalation, NextStep};
use crate::api::{Item, Propagation, TeardownStatus};
use crate::relations::Operators;
use crate::relations::finalizers::is_only_in_use;
use crate::relations::installers::{InstallerKind, is_part_of_installer};
use crate::relations::kinds::is_credential;
use crate::util::{count, duration};

pub use self::history::note_preexisting;
pub use self::steps::Taken;

/// Most cleanups end sooner. After this long, the next step is worked out and shown.
const QUIET: Duration = Duration::from_secs(5);
const MAX_SHOWN: usize = 10;

/// The state of one drain that widening needs.
pub struct Widening<'a, 'b> {
    plan: &'b Plan<'a>,
    observed: &'b Observed<'a, 'b>,
    history: History,
    /// Each object that has been deleted and is not gone, and since when.
    awaited: BTreeMap<usize, Timestamp>,
    /// The UIDs of the only objects that it may take.
    only: Option<HashSet<&'a str>>,
}

#[derive(Default)]
pub struct Outcome<'a> {
    /// Already announced in the status.
    pub taken: Vec<Taken<'a>>,
    /// A step is due or must be worked out, and `Observed::operators` is not given.
    pub needs_operators: bool,
}

impl<'a, 'b> Widening<'a, 'b> {
    pub fn new(status: &TeardownStatus, plan: &'b Plan<'a>, observed: &'b Observed<'a, 'b>) -> Self {
        let history = History::new(observed.teardown, status);
        let front: HashSet<usize> = plan.front().iter().map(|place| place.index).collect();
        let since = |index: usize| {
            let item = &plan.graph[index];
            let refused = observed.failures.get(&item.meta.uid).filter(|_| front.contains(&index));
            // Each replacement would otherwise start the wait anew.
            let recreated = history.is_recreated(item).then_some(Timestamp::MIN);
            Some((index, recreated.or(item.meta.deletion_timestamp).or(refused.map(|refusal| refusal.since))?))
        };
        let awaited = plan.to_go().into_iter().filter_map(since).collect();
        Self { plan, observed, history, awaited, only: None }
    }

    /// For an uninstall, which deletes only its members, and with no propagation policy but the requester's.
    pub fn only(self, uids: HashSet<&'a str>) -> Self {
        Self { only: Some(uids), ..self }
    }

    /// Whether to give Kubernetes the namespace, because waiting protects nothing: all that is left is credentials,
    /// which no other cleanup needs any more, or objects that keep coming back.
    pub fn is_futile(&self, status: &TeardownStatus) -> bool {
        let left: Vec<&Item> = self.plan.to_go().into_iter().map(|index| &self.plan.graph[index]).collect();
        let is_past = |wait: Duration| self.due(status, None, wait).is_some_and(|due| due <= self.observed.now);
        if !left.iter().all(|item| is_credential(item.kind()) || self.history.is_recreated(item)) {
            false
        } else if status.released_at.is_some() {
            true
        } else if left.iter().all(|item| is_credential(item.kind())) {
            left.iter().all(|item| is_only_in_use(&item.meta)) || is_past(QUIET)
        } else {
            // Step 1 first has its turn, since deleting an owner may end the loop.
            status.next_step.as_ref().is_some_and(|next| next.step == Escalation::Evict)
                && is_past(self.observed.policies.widen_after())
        }
    }

    /// Whether all that is left is an installer that waits for this namespace to go, and what it needs.
    /// It first removes everything else that it installed: until it asks for the namespace, or for `widenAfter`.
    pub fn is_circular(&self, status: &TeardownStatus) -> bool {
        let graph = &self.plan.graph;
        let is_needed = |kind| is_credential(kind) || (is_part_of_installer(kind) && InstallerKind::of(kind).is_none());
        let may_stay = |index: &usize| graph[*index].details.removes_own_namespace || is_needed(graph[*index].kind());
        let Observed { teardown, policies, now, .. } = *self.observed;
        let asked_at = reconciler_asked_at(teardown);
        let installers = self.awaited.iter().filter(|(index, _)| graph[**index].details.removes_own_namespace);
        let Some(deleted_at) = installers.map(|(_, since)| *since).max() else { return false };
        self.plan.to_go().iter().all(may_stay)
            && (asked_at >= Some(deleted_at)
                || self.due(status, None, policies.widen_after()).is_some_and(|due| due <= now))
    }

    /// Announces the first stage's deletions, and returns those that may be sent.
    pub fn announce(&self, status: &mut TeardownStatus, front: Vec<&'a Item>) -> Vec<&'a Item> {
        let before = status.deleting.len();
        let announced = record::announce(status, front.into_iter());
        let added: HashSet<&String> = status.deleting[before..].iter().map(|intent| &intent.uid).collect();
        let has_new = announced.iter().any(|item| added.contains(&item.meta.uid) && self.history.is_new(item));
        status.recreations += u32::from(has_new);
        announced
    }

    pub fn note_owners(&self, status: &mut TeardownStatus, deleted: &[&Item]) {
        self.history.note_owners(status, self.plan, deleted);
    }

    /// Takes the step that is due, or else says in the status which comes next.
    pub fn advance(&self, status: &mut TeardownStatus) -> Outcome<'a> {
        let Observed { policies, operators, now, .. } = *self.observed;
        let quiet = QUIET.min(policies.widen_after()).min(policies.evict_after());
        if self.due(status, None, quiet).is_none_or(|due| now < due) {
            status.next_step = None;
            return Outcome::default();
        }
        let Some(operators) = operators else {
            let needs_operators = status.next_step.as_ref().is_none_or(|next| next.at <= now);
            return Outcome { needs_operators, ..Outcome::default() };
        };
        let mut step = [Escalation::Evict, Escalation::Widen].into_iter().find(|it| self.due_at(status, *it) <= now);
        // Both steps can fall due during a pause. The milder one still gets its turn, and time to work.
        let was_paused = self.observed.teardown.status.as_ref().is_some_and(|stored| stored.paused_at.is_some());
        if was_paused && step.is_some() && !self.take(Escalation::Widen, operators, now).is_empty() {
            (step, status.last_progress_at) = (Some(Escalation::Widen), Some(now));
        }
        let mut wanted = step.map_or_else(Vec::new, |step| self.take(step, operators, self.overdue_before(step)));
        // A DELETE that was refused, or lost with a leader, need not wait for its step to fall due again.
        let announced: HashSet<String> = status.deleting.iter().map(|intent| intent.uid.clone()).collect();
        for (earlier, at) in [(Escalation::Widen, status.widened_at), (Escalation::Evict, status.evicted_at)] {
            let again = at.map_or_else(Vec::new, |_| self.take(earlier, operators, now));
            wanted.extend(again.into_iter().filter(|taken| announced.contains(&taken.item.meta.uid)));
        }
        let mut seen = HashSet::new();
        wanted.retain(|taken| seen.insert(&taken.item.meta.uid));
        let total = wanted.len();
        let taken = self.record(status, wanted, &announced);
        // If they did not all fit in the record, the step stays due, so that the rest follow at once.
        match step.filter(|_| taken.len() == total) {
            Some(Escalation::Evict) => status.evicted_at = Some(now),
            Some(Escalation::Widen) if total > 0 => status.widened_at = Some(now),
            _ => {}
        }
        // What comes next can be told only once these deletions have had their effect.
        let is_settled = status.deleting.len() == announced.len();
        status.next_step = is_settled.then(|| self.next_step(status, operators));
        Outcome { taken, needs_operators: false }
    }

    /// `wait` after the last progress, or after `restart` if that is later. None while nothing is awaited.
    fn due(&self, status: &TeardownStatus, restart: Option<Timestamp>, wait: Duration) -> Option<Timestamp> {
        let first = *self.awaited.values().min()?;
        Some(duration::after(status.last_progress_at.max(restart)?.max(first), wait))
    }

    fn due_at(&self, status: &TeardownStatus, step: Escalation) -> Timestamp {
        let restart = status.evicted_at.max(status.widened_at.filter(|_| step == Escalation::Widen));
        self.due(status, restart, self.wait(step)).unwrap_or(Timestamp::MAX)
    }

    fn wait(&self, step: Escalation) -> Duration {
        self.observed.policies.wait_before(step)
    }

    fn overdue_before(&self, step: Escalation) -> Timestamp {
        self.observed.now.checked_sub(self.wait(step)).unwrap_or(Timestamp::MIN)
    }

    /// Announces the deletion of all that no unfinished cleanup is known to need. `is_due` is true the first time.
    pub fn take_unneeded(&self, status: &mut TeardownStatus, operators: &Operators, is_due: bool) -> Vec<Taken<'a>> {
        let announced = status.deleting.iter().map(|intent| intent.uid.clone()).collect();
        let wanted = self.permitted(self.stall(operators, self.observed.now).unneeded());
        let (total, taken) = (wanted.len(), self.record(status, wanted, &announced));
        if is_due && taken.len() == total {
            status.widened_at = Some(self.observed.now);
        }
        taken
    }

    /// What a step takes for the objects that were deleted by this time.
    fn take(&self, step: Escalation, operators: &Operators, deleted_by: Timestamp) -> Vec<Taken<'a>> {
        self.permitted(self.stall(operators, deleted_by).take(step))
    }

    fn stall<'s>(&'s self, operators: &'s Operators, deleted_by: Timestamp) -> Stall<'a, 's> {
        let awaited = self.awaited.iter().filter(|(_, since)| **since <= deleted_by).map(|(index, _)| *index).collect();
        Stall { plan: self.plan, awaited, operators, history: &self.history }
    }

    fn permitted(&self, mut taken: Vec<Taken<'a>>) -> Vec<Taken<'a>> {
        let Observed { failures, now, .. } = *self.observed;
        taken.retain(|taken| failures.may_try(&taken.item.meta.uid, now));
        if let Some(only) = &self.only {
            taken.retain(|taken| only.contains(&*taken.item.meta.uid) && taken.propagation != Propagation::Orphan);
        }
        taken
    }

    fn next_step(&self, status: &TeardownStatus, operators: &Operators) -> NextStep {
        let now = self.observed.now;
        // A step that is due and took nothing can only be waiting for an object that was deleted lately.
        let latest = duration::after(self.awaited.values().copied().max().unwrap_or(now), self.wait(Escalation::Widen));
        let due = |step| Some(self.due_at(status, step)).filter(|due| *due > now);
        let retry = duration::after(now, self.wait(Escalation::Widen));
        let evict = due(Escalation::Evict).unwrap_or(retry);
        let widen = due(Escalation::Widen).or(Some(latest).filter(|latest| *latest > now)).filter(|at| *at < evict);
        let widen = widen.map(|at| (Escalation::Widen, at, self.take(Escalation::Widen, operators, now)));
        let (step, at, taken) = widen
            .filter(|(.., taken)| !taken.is_empty())
            .unwrap_or_else(|| (Escalation::Evict, evict, self.take(Escalation::Evict, operators, now)));
        let objects = taken.iter().take(MAX_SHOWN).map(|taken| taken.item.to_string()).collect();
        NextStep { step, at, count: count(taken.len()), objects }
    }

    /// Announces as many as fit, with their reasons, and returns those.
    fn record(
        &self,
        status: &mut TeardownStatus,
        mut wanted: Vec<Taken<'a>>,
        earlier: &HashSet<String>,
    ) -> Vec<Taken<'a>> {
        let announced = record::announce(status, wanted.iter().map(|taken| taken.item));
        let announced: HashSet<&String> = announced.into_iter().map(|item| &item.meta.uid).collect();
        wanted.retain(|taken| announced.contains(&taken.item.meta.uid));
        for Taken { item, step, why, .. } in wanted.iter().filter(|taken| !earlier.contains(&taken.item.meta.uid)) {
            record::note_widened(status, *step, why, item);
            // An owner that was deleted may have ended the loop.
            status.recreations = 0;
        }
        self.note_own_deletions(status, &wanted);
        wanted
    }

    /// Dependents that the drain deletes must not look as if their owner's operator had deleted them.
    fn note_own_deletions(&self, status: &mut TeardownStatus, taken: &[Taken<'_>]) {
        let graph = &self.plan.graph;
        let taken: HashSet<&String> = taken.iter().map(|taken| &taken.item.meta.uid).collect();
        let finalized = graph.all_where(|item| taken.contains(&item.meta.uid) && history::is_finalized_custom(item));
        let owners: HashSet<&String> =
            finalized.flat_map(|index| graph.ancestors(index)).map(|owner| &graph[owner].meta.uid).collect();
        status.owners.iter_mut().filter(|owner| owners.contains(&owner.uid)).for_each(|owner| owner.dependents = 0);
    }
}
