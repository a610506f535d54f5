//! The inputs to one step of a drain.

use jiff::Timestamp;

use super::record;
use crate::api::{Item, Phase, Teardown};
use crate::drain::decide::{Evidence, Failures, Inventory};
use crate::relations::{Operators, Policies};
use crate::util::duration;

/// A step borrows only from what was read of the namespace (`'a`).
#[derive(Clone, Copy)]
pub struct Observed<'a, 'b> {
    pub teardown: &'b Teardown,
    /// Read after the inventory. It may be a new namespace of the same name.
    pub namespace: Option<&'a Item>,
    /// None if `needs_inventory` said so.
    pub inventory: Option<&'a Inventory>,
    pub policies: &'b Policies,
    pub failures: &'b Failures,
    pub evidence: &'b Evidence,
    /// Given only with a thorough inventory. Without it, the drain does not widen.
    pub operators: Option<&'b Operators>,
    pub now: Timestamp,
}

impl<'a> Observed<'a, '_> {
    /// The namespace that the record is about, if it still exists.
    pub fn own_namespace(&self) -> Option<&'a Item> {
        self.namespace.filter(|namespace| namespace.meta.uid == self.teardown.spec.namespace.uid)
    }

    /// Listing every kind is the drain's main cost, and a namespace that is just ending needs none.
    pub fn needs_inventory(&self) -> bool {
        let Some(status) = &self.teardown.status else { return true };
        let is_unsettled = record::has_intents(status) || status.phase == Phase::Blocked;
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

    /// The item's namespace, if it has one that is not the record's.
    pub fn other_namespace(&self, item: &Item) -> Option<String> {
        Some(&item.meta.namespace)
            .filter(|name| !name.is_empty() && **name != self.teardown.spec.namespace.name)
            .cloned()
    }

    pub fn is_overdue(&self, since: Timestamp) -> bool {
        duration::between(since, self.now) >= self.policies.blocked_after()
    }

    /// The earlier of `since` and the time in the status, which survives a change of leader as `Failures` does not.
    pub fn first_reported(&self, kind: &str, name: &str, since: Timestamp) -> Timestamp {
        let mut reported = self.teardown.status.iter().flat_map(|status| &status.blocked_resources);
        reported.find(|entry| entry.kind == kind && entry.name == name).map_or(since, |entry| entry.since.min(since))
    }
}
