//! Keeps something of some of the objects that `KindWatches` shows.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use super::watch::Event;
use crate::api::Resource;

/// By UID.
type Objects<T> = HashMap<String, T>;

pub struct KindStore<T> {
    /// A kind has None until it has been listed.
    known: BTreeMap<Arc<Resource>, Option<Objects<T>>>,
    /// A new list replaces what is known only once it is whole.
    listing: BTreeMap<Arc<Resource>, Objects<T>>,
}

impl<T> Default for KindStore<T> {
    fn default() -> Self {
        Self { known: BTreeMap::new(), listing: BTreeMap::new() }
    }
}

impl<T: PartialEq> KindStore<T> {
    pub fn set(&mut self, kinds: &BTreeSet<Arc<Resource>>) {
        self.known = kinds.iter().map(|kind| (kind.clone(), self.known.remove(kind).flatten())).collect();
        self.listing.retain(|kind, _| kinds.contains(kind));
    }

    /// The event has a UID, and what is to be kept under it, if anything. Gives whether that changes what is known.
    pub fn note(&mut self, kind: &Arc<Resource>, event: Event<(String, Option<T>)>) -> bool {
        let Some(known) = self.known.get_mut(kind) else { return false };
        let (uid, value) = match event {
            Event::Init => {
                self.listing.insert(kind.clone(), Objects::new());
                return false;
            }
            Event::InitDone => return std::mem::replace(known, self.listing.remove(kind)) != *known,
            Event::Apply(entry) => entry,
            Event::Delete((uid, _)) => (uid, None),
        };
        let is_listing = self.listing.contains_key(kind);
        let Some(objects) = self.listing.get_mut(kind).or(known.as_mut()) else { return false };
        let has_changed = objects.remove(&uid) != value;
        objects.extend(value.map(|value| (uid, value)));
        has_changed && !is_listing
    }

    /// Whether it has kinds, and each has been listed.
    pub fn is_whole(&self) -> bool {
        !self.known.is_empty() && self.known.values().all(Option::is_some)
    }

    pub fn get(&self, kind: &Resource, uid: &str) -> Option<&T> {
        self.known.get(kind)?.as_ref()?.get(uid)
    }

    pub fn entries(&self) -> impl Iterator<Item = (&Arc<Resource>, &String, &T)> + Clone {
        self.known.iter().flat_map(|(kind, all)| all.iter().flatten().map(move |(uid, value)| (kind, uid, value)))
    }
}
