//! Which objects must be reconciled again when an owner appears or goes.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::RangeInclusive;

use jiff::Timestamp;

use super::cache::Key;

/// The hashes of a watch and of an owner in it. A collision only causes a needless reconcile.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct OwnerKey {
    pub source: u64,
    pub subject: u64,
}

impl OwnerKey {
    pub fn all_of(source: u64) -> RangeInclusive<Self> {
        Self { source, subject: 0 }..=Self { source, subject: u64::MAX }
    }
}

#[derive(Default)]
pub struct Subscriptions {
    by_owner: BTreeMap<OwnerKey, BTreeSet<Key>>,
    by_object: HashMap<Key, Vec<OwnerKey>>,
    /// When a workload last began or ceased to use each object that has a subscription.
    last_used: HashMap<Key, Timestamp>,
    /// For each namespace with a running batch, the start of each range that has changed since that began.
    changed_during_batch: HashMap<Box<str>, BTreeSet<OwnerKey>>,
}

impl Subscriptions {
    /// True if the owner has changed since the object's batch began. The batch may have listed it before that.
    pub fn subscribe(&mut self, key: &Key, owner: OwnerKey) -> bool {
        if !self.by_owner.entry(owner).or_default().insert(key.clone()) {
            return false;
        }
        self.by_object.entry(key.clone()).or_default().push(owner);
        let changed = self.changed_during_batch.get(&key.namespace);
        changed
            .is_some_and(|changed| changed.contains(&owner) || changed.contains(OwnerKey::all_of(owner.source).start()))
    }

    /// Ends the object's subscriptions to all other owners.
    pub fn retain(&mut self, key: &Key, wanted: &[OwnerKey]) {
        let (kept, dropped): (Vec<_>, Vec<_>) =
            self.by_object.remove(key).into_iter().flatten().partition(|owner| wanted.contains(owner));
        if kept.is_empty() {
            self.last_used.remove(key);
        }
        self.by_object.extend((!kept.is_empty()).then(|| (key.clone(), kept)));
        for owner in dropped {
            if self.by_owner.get_mut(&owner).is_some_and(|keys| keys.remove(key) && keys.is_empty()) {
                self.by_owner.remove(&owner);
            }
        }
    }

    pub fn has_subscribers(&self, source: u64) -> bool {
        self.by_owner.range(OwnerKey::all_of(source)).next().is_some()
    }

    /// Notes that these owners have changed, and gives their subscribers.
    pub fn notify(&mut self, owners: RangeInclusive<OwnerKey>) -> impl Iterator<Item = &Key> {
        self.changed_during_batch.values_mut().for_each(|changed| changed.extend([*owners.start()]));
        self.by_owner.range(owners).flat_map(|(_, keys)| keys)
    }

    pub fn note_use(&mut self, user: OwnerKey, now: Timestamp) {
        self.last_used.extend(self.by_owner.get(&user).into_iter().flatten().map(|key| (key.clone(), now)));
    }

    pub fn last_used(&self, key: &Key) -> Option<Timestamp> {
        self.last_used.get(key).copied()
    }

    pub fn begin_batch(&mut self, namespace: &str) {
        self.changed_during_batch.insert(namespace.into(), BTreeSet::new());
    }

    pub fn end_batch(&mut self, namespace: &str) {
        self.changed_during_batch.remove(namespace);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::k8s::kinds::SECRETS;
    use crate::ownership::controller::cache::Object;

    #[test]
    fn a_change_between_a_batchs_start_and_a_subscription_is_not_lost() {
        let owner = *OwnerKey::all_of(1).end();
        for (change, is_missed) in [(owner..=owner, true), (OwnerKey::all_of(1), true), (OwnerKey::all_of(2), false)] {
            let mut subscriptions = Subscriptions::default();
            let key = Key::new(Object { namespace: "n".into(), name: "a".into(), resource: SECRETS.clone() });
            subscriptions.begin_batch("n");
            assert_eq!(subscriptions.notify(change).count(), 0);
            assert_eq!(subscriptions.subscribe(&key, owner), is_missed);
        }
    }
}
