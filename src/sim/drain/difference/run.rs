//! Deletes a generated namespace as Kubernetes would, with or without a drain before.

use std::fmt;

use fastrand::Rng;
use serde::Serialize;
use serde_json::json;

use super::scenario::{Cleanup, Object, Trait};
use crate::api::fixtures::at;
use crate::api::teardown::Escalation;
use crate::api::{Item, Propagation, Teardown, User, keys};
use crate::drain::decide::step::namespace;
use crate::drain::decide::tests::item;
use crate::drain::decide::{Evidence, Failures, Inventory, Observed};
use crate::relations::{Operators, Policies};
use crate::sim::play::{Checked, require};

const SLOW_SECONDS: i64 = 100;
/// Longer than twice the default `evictAfter`.
const HUNG_AFTER: i64 = 1300;

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Outcome {
    pub is_gone: bool,
    /// The objects whose cleanup succeeded.
    pub cleaned: Vec<usize>,
}

#[derive(Clone, Copy, Default)]
struct State {
    owner: Option<usize>,
    deleted_at: Option<i64>,
    is_gone: bool,
    /// The step that deleted it, itself or through an owner.
    taken_by: Option<Escalation>,
}

pub struct Run<'a> {
    objects: &'a [Object],
    items: Vec<Item>,
    states: Vec<State>,
    namespace: Item,
    teardown: Teardown,
    now: i64,
    changed_at: i64,
    pub outcome: Outcome,
    pub steps: Vec<Escalation>,
}

impl<'a> Run<'a> {
    pub fn new(objects: &'a [Object]) -> Self {
        let line = |(index, object): (usize, &Object)| {
            let finalizer = if object.cleanup.is_some() { "!test.orderly.dev/cleanup" } else { "" };
            let spec = if object.spec.is_null() { String::new() } else { object.spec.to_string() };
            let owner = object.owner.map(|owner| format!("<o{owner}")).unwrap_or_default();
            item(&format!("{}/o{index} {finalizer} {owner} {spec}", object.kind))
        };
        let mut namespace = item("Namespace/team");
        namespace.meta.labels.insert(keys::DRAINING.into(), "true".into());
        Self {
            objects,
            items: objects.iter().enumerate().map(line).collect(),
            states: objects.iter().map(|object| State { owner: object.owner, ..State::default() }).collect(),
            teardown: Teardown::of(&namespace.meta, Some(User::default()), at(0)),
            namespace,
            now: 0,
            changed_at: 0,
            outcome: Outcome::default(),
            steps: Vec::new(),
        }
    }

    /// The namespace controller deletes everything before any operator reacts.
    pub fn terminate(&mut self) {
        self.namespace.meta.deletion_timestamp = Some(at(self.now));
        self.changed_at = self.now;
        (0..self.objects.len()).for_each(|index| self.delete(index, None));
    }

    pub fn is_terminating(&self) -> bool {
        self.namespace.meta.is_deleting()
    }

    /// Runs until the namespace is gone, or hangs. Who acts in which second is up to `rng`.
    pub fn finish(&mut self, policies: &Policies, rng: &mut Rng) -> Checked {
        while !self.outcome.is_gone && self.now - self.changed_at < HUNG_AFTER {
            let is_quiet = self.now - self.changed_at > 2;
            if !self.is_terminating() && (is_quiet || rng.bool()) {
                self.reconcile(policies);
            }
            let mut turns: Vec<usize> = (0..self.objects.len()).filter(|_| is_quiet || rng.bool()).collect();
            rng.shuffle(&mut turns);
            turns.into_iter().try_for_each(|index| self.attend_to(index))?;
            self.outcome.is_gone = self.is_terminating() && self.states.iter().all(|state| state.is_gone);
            self.now = if self.now - self.changed_at > 8 { self.next_timer() } else { self.now + 1 };
        }
        self.outcome.cleaned.sort_unstable();
        Ok(())
    }

    /// The cleanups that have been asked for, and have not ended.
    pub fn pending(&self) -> impl Iterator<Item = &'a Cleanup> {
        let waiting =
            self.objects.iter().zip(&self.states).filter(|(_, state)| state.deleted_at.is_some() && !state.is_gone);
        waiting.filter_map(|(object, _)| object.cleanup.as_ref())
    }

    pub fn is_untouched(&self, index: usize) -> bool {
        self.states[index].deleted_at.is_none()
    }

    fn next_timer(&self) -> i64 {
        let step = self.teardown.status.as_ref().and_then(|status| status.next_step.as_ref());
        let step = step.map_or(self.now + 5, |step| step.at.duration_since(at(0)).as_secs().max(self.now + 1));
        let cleanups = self.states.iter().filter_map(|state| Some(state.deleted_at? + SLOW_SECONDS));
        let timers = cleanups.chain((!self.is_terminating()).then_some(step));
        timers.filter(|second| *second > self.now).min().unwrap_or(self.now + HUNG_AFTER)
    }

    fn reconcile(&mut self, policies: &Policies) {
        let present = self.items.iter().zip(&self.states).filter(|(_, state)| !state.is_gone);
        let inventory = Inventory { items: present.map(|(item, _)| item.clone()).collect(), ..Inventory::default() };
        let mut operators = Operators::default();
        for (account, item) in operators.unknown(&inventory.items) {
            operators.insert(account, item.kind(), account == "operator");
        }
        let namespace = self.namespace.clone();
        let step = namespace::step(&Observed {
            teardown: &self.teardown,
            namespace: Some(&namespace),
            inventory: Some(&inventory),
            policies,
            failures: &Failures::default(),
            evidence: &Evidence::default(),
            operators: Some(&operators),
            now: at(self.now),
        });
        let widening = if step.status.evicted_at.is_some() { Escalation::Evict } else { Escalation::Widen };
        for item in &step.delete {
            let (index, policy) = (item.meta.name[1..].parse().unwrap(), step.propagation.get(&*item.meta.uid));
            if policy == Some(&Propagation::Orphan) {
                self.orphan_dependents(index);
            }
            self.steps.extend(policy.map(|_| widening));
            self.delete(index, policy.map(|_| widening));
        }
        if step.finish {
            self.terminate();
        }
        self.teardown.status = Some(step.status);
    }

    fn orphan_dependents(&mut self, owner: usize) {
        for (state, item) in self.states.iter_mut().zip(&mut self.items).filter(|(state, _)| state.owner == Some(owner))
        {
            state.owner = None;
            item.meta.owner_references.clear();
        }
    }

    fn delete(&mut self, index: usize, taken_by: Option<Escalation>) {
        if self.is_untouched(index) {
            let is_gone = self.objects[index].cleanup.is_none();
            self.states[index] = State { deleted_at: Some(self.now), is_gone, taken_by, ..self.states[index] };
            self.items[index].meta.deletion_timestamp = Some(at(self.now));
            self.changed_at = self.now;
        }
    }

    /// The garbage collector's turn for this object, and then its operator's.
    fn attend_to(&mut self, index: usize) -> Checked {
        if let Some(owner) = self.states[index].owner.map(|owner| self.states[owner]).filter(|owner| owner.is_gone) {
            self.delete(index, owner.taken_by);
        }
        let state = self.states[index];
        let (Some(cleanup), Some(since), false) = (&self.objects[index].cleanup, state.deleted_at, state.is_gone)
        else {
            return Ok(());
        };
        let was_taken = |needed: &usize| self.states[*needed].taken_by == Some(Escalation::Widen);
        require(!cleanup.promised.iter().any(was_taken), "step 1 took what a cleanup needs")?;
        if let Some(operator) = cleanup.operator.map(|operator| self.states[operator]).filter(|state| state.is_gone) {
            return require(operator.taken_by.is_none(), "a step took an operator that had work to do");
        }
        let has = |wanted| cleanup.traits.contains(&wanted);
        for other in cleanup.gone.iter().filter(|_| has(Trait::DeletesDependents)) {
            if self.states[*other].owner == Some(index) {
                self.delete(*other, None);
            }
        }
        let is_waiting = cleanup.gone.iter().any(|other| !self.states[*other].is_gone)
            || (has(Trait::Slow) && self.now < since + SLOW_SECONDS)
            || (has(Trait::WaitsForTerminating) && !self.is_terminating());
        let succeeds = cleanup.present.iter().all(|other| !self.states[*other].is_gone);
        if !is_waiting && (succeeds || has(Trait::GivesUp)) {
            self.outcome.cleaned.extend(succeeds.then_some(index));
            (self.states[index].is_gone, self.changed_at) = (true, self.now);
        }
        Ok(())
    }
}

/// Each object and what became of it, to show a broken promise.
impl fmt::Display for Run<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, (object, State { deleted_at, is_gone, taken_by, .. })) in
            self.objects.iter().zip(&self.states).enumerate()
        {
            writeln!(out, "o{index} {} deleted {deleted_at:?} by {taken_by:?}, gone {is_gone}", json!(object))?;
        }
        writeln!(out, "Terminating since {:?}", self.namespace.meta.deletion_timestamp)
    }
}
