//! What widening must remember, because a later list no longer shows it.

use std::collections::{HashMap, HashSet};

use jiff::Timestamp;

use crate::api::teardown::AwaitedOwner;
use crate::api::{Item, Teardown, TeardownStatus};
use crate::drain::decide::Plan;
use crate::relations::finalizers::has_third_party;
use crate::relations::kinds::is_credential;
use crate::util::count;

/// Keeps each list in the record under 40 KB.
const MAX_REMEMBERED: usize = 500;

/// A cleanup may well create one object with a finalizer. More of them, one after another, are a loop.
const LOOPING: u32 = 2;

/// The default is that of a drain that has not begun.
#[derive(Default)]
pub struct History {
    /// By the API server's clock, as creation times are.
    began: Option<Timestamp>,
    preexisting: HashSet<String>,
    dependents: HashMap<String, u32>,
    is_looping: bool,
}

impl History {
    pub fn new(teardown: &Teardown, status: &TeardownStatus) -> Self {
        Self {
            began: Some(began(teardown)),
            preexisting: status.preexisting.iter().cloned().collect(),
            dependents: status.owners.iter().map(|owner| (owner.uid.clone(), owner.dependents)).collect(),
            is_looping: status.recreations >= LOOPING,
        }
    }

    /// Whether it was created since the drain began, perhaps by a cleanup that needs it.
    pub fn is_new(&self, item: &Item) -> bool {
        self.began.is_some() && item.meta.creation_timestamp >= self.began && !self.preexisting.contains(&item.meta.uid)
    }

    /// Whether it takes the place of an object that the drain deleted, under whatever name.
    pub fn is_recreated(&self, item: &Item) -> bool {
        self.is_looping && self.is_new(item)
    }

    /// Whether the object's operator has begun to delete its dependents, and so has an order of its own for them.
    pub fn deletes_its_dependents(&self, plan: &Plan<'_>, owner: usize) -> bool {
        let (all, live) = self.count_dependents(plan, owner);
        live < self.dependents.get(&plan.graph[owner].meta.uid).copied().unwrap_or(all)
    }

    /// All that existed before the drain, and those of them that are not being deleted.
    fn count_dependents(&self, plan: &Plan<'_>, owner: usize) -> (u32, u32) {
        let dependents = plan.graph.descendants(owner).into_iter().map(|index| &plan.graph[index]);
        let counted: Vec<&Item> = dependents.filter(|item| is_finalized_custom(item) && !self.is_new(item)).collect();
        (count(counted.len()), count(counted.iter().filter(|item| !item.meta.is_deleting()).count()))
    }

    /// Call it with every deletion of this step, before the status is stored.
    pub fn note_owners(&self, status: &mut TeardownStatus, plan: &Plan<'_>, deleted: &[&Item]) {
        let deleted: HashSet<&str> = deleted.iter().map(|item| item.meta.uid.as_str()).collect();
        let known: HashMap<String, u32> = status.owners.drain(..).map(|owner| (owner.uid, owner.dependents)).collect();
        let owner = |index: usize| {
            let meta = &plan.graph[index].meta;
            let counted = |count: u32| Some(count).filter(|count| *count > 0);
            let dependents = match known.get(&meta.uid) {
                _ if deleted.contains(meta.uid.as_str()) => counted(self.count_dependents(plan, index).1),
                None if meta.is_deleting() => counted(self.count_dependents(plan, index).0),
                known => known.copied(),
            };
            Some(AwaitedOwner { uid: meta.uid.clone(), dependents: dependents? })
        };
        status.owners = plan.to_go().into_iter().filter_map(owner).take(MAX_REMEMBERED).collect();
    }
}

pub fn is_finalized_custom(item: &Item) -> bool {
    item.resource.is_custom() && has_third_party(&item.meta)
}

/// Call it with the first complete inventory. The drain has deleted nothing yet, so no cleanup made any of it.
pub fn note_preexisting(status: &mut TeardownStatus, teardown: &Teardown, items: &[Item]) {
    let began = Some(began(teardown));
    let mut recent: Vec<&Item> =
        items.iter().filter(|item| item.meta.creation_timestamp >= began && !is_credential(item.kind())).collect();
    // If they do not all fit, those that the drain deletes anyway matter least.
    recent.sort_by_key(|item| has_third_party(&item.meta));
    status.preexisting = recent.iter().take(MAX_REMEMBERED).map(|item| item.meta.uid.clone()).collect();
}

fn began(teardown: &Teardown) -> Timestamp {
    teardown.metadata.creation_timestamp.as_ref().map_or(teardown.spec.requested_at, |time| time.0)
}
