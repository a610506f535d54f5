//! The objects that rules match, and the state of each when it was last reconciled. It holds no metadata.

use std::collections::HashMap;
use std::sync::Arc;

use tokio::sync::watch;

use super::progress::{Progress, RuleStates};
use crate::api::{Meta, Resource};
use crate::ownership::decide::State;
use crate::runtime::queue;

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Object {
    pub namespace: Box<str>,
    pub name: Box<str>,
    pub resource: Arc<Resource>,
}

impl Object {
    pub fn new(resource: &Arc<Resource>, meta: &Meta) -> Self {
        Self { namespace: meta.namespace.as_str().into(), name: meta.name.as_str().into(), resource: resource.clone() }
    }
}

pub type Key = Arc<Object>;

/// Objects of one namespace are reconciled together, so that they share its lists of Pods and owners.
impl queue::Key for Key {
    fn group(&self) -> &str {
        &self.namespace
    }
}

#[derive(Default)]
pub struct Entry {
    states: RuleStates,
    /// The `reconciled_version` of the last reconcile, so that the watch event for our own write causes no other.
    version: Box<str>,
    /// A reference that another client wrote was removed from it. That client may wipe any record on the object.
    has_lost_reference: bool,
}

impl Entry {
    pub fn has_unknown_owner(&self) -> bool {
        self.states.iter().any(|(_, state)| *state == State::Unknown)
    }
}

pub struct ObjectCache {
    entries: HashMap<Key, Entry>,
    progress: watch::Sender<Progress>,
}

impl ObjectCache {
    pub fn new(progress: watch::Sender<Progress>) -> Self {
        Self { entries: HashMap::new(), progress }
    }

    /// Gives the shared key, or None if this version has been reconciled already.
    pub fn insert(&mut self, object: Object, version: &str) -> Option<Key> {
        let key = self.entries.get_key_value(&object).map_or_else(|| Arc::new(object), |(key, _)| key.clone());
        let entry = self.entries.entry(key.clone()).or_default();
        (*entry.version != *version).then_some(key)
    }

    /// False if the object is not in the cache any more. With no `states`, they stay as they were.
    pub fn record(&mut self, key: &Key, version: &str, states: Option<RuleStates>) -> bool {
        let Some(entry) = self.entries.get_mut(key) else { return false };
        entry.version = version.into();
        if let Some(states) = states.filter(|states| *states != entry.states) {
            self.progress.send_modify(|progress| progress.recount(&entry.states, &states));
            entry.states = states;
        }
        true
    }

    pub fn note_lost_reference(&mut self, key: &Key) {
        if let Some(entry) = self.entries.get_mut(key) {
            entry.has_lost_reference = true;
        }
    }

    pub fn has_lost_reference(&self, key: &Key) -> bool {
        self.entries.get(key).is_some_and(|entry| entry.has_lost_reference)
    }

    pub fn remove(&mut self, object: &Object) -> Option<Key> {
        let (key, entry) = self.entries.remove_entry(object)?;
        self.progress.send_modify(|progress| progress.recount(&entry.states, &RuleStates::default()));
        Some(key)
    }

    pub fn keys(&self, test: impl Fn(&Key, &Entry) -> bool) -> Vec<Key> {
        self.entries.iter().filter(|(key, entry)| test(key, entry)).map(|(key, _)| key.clone()).collect()
    }
}
