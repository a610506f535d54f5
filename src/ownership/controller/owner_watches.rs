//! Watches owners, to queue their dependents. Only hashes of names are kept.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use super::cache::Key;
use super::sources::{self, Id, Source, Watched};
use super::subscriptions::{OwnerKey, Subscriptions};
use crate::inventory::{Change, follow};
use crate::k8s::Cluster;
use crate::ownership::decide::Target;
use crate::ownership::lookup::WatchedUser;
use crate::relations::usage;
use crate::runtime::{WorkQueue, tasks};
use crate::util::hash;

pub struct OwnerWatches {
    cluster: Cluster,
    queue: Arc<WorkQueue<Key>>,
    pub subscriptions: Arc<Mutex<Subscriptions>>,
    running: Mutex<HashMap<Source, Vec<Running>>>,
}

struct Running {
    /// None while it lists.
    known: watch::Receiver<Option<BTreeMap<Id, Watched>>>,
    _task: AbortOnDropHandle<()>,
}

impl OwnerWatches {
    pub fn new(cluster: Cluster, queue: Arc<WorkQueue<Key>>) -> Self {
        Self { cluster, queue, subscriptions: Arc::default(), running: Mutex::default() }
    }

    /// Has the object queued whenever one of these subjects changes.
    pub fn subscribe(&self, key: &Key, wanted: Option<(Source, Vec<u64>)>) -> Vec<OwnerKey> {
        let Some((source, subjects)) = wanted else { return Vec::new() };
        let owners: Vec<OwnerKey> =
            subjects.into_iter().map(|subject| OwnerKey { source: hash(&source), subject }).collect();
        for _missed in owners.iter().filter(|owner| self.subscriptions.lock().subscribe(key, **owner)) {
            self.queue.enqueue(key.clone());
        }
        self.running.lock().entry(source).or_insert_with_key(|source| self.start(source));
        owners
    }

    fn start(&self, source: &Source) -> Vec<Running> {
        let (watches, is_usage, source) = (source.watches(&self.cluster), *source == Source::Usage, hash(source));
        let start = |events| {
            let (queue, subscriptions) = (self.queue.clone(), self.subscriptions.clone());
            let (sender, known) = watch::channel(None);
            let task = async move {
                let notify = |owners| subscriptions.lock().notify(owners).for_each(|key| queue.enqueue(key.clone()));
                let on_change = |change| match change {
                    Change::Listing => drop(sender.send_replace(None)),
                    Change::Listed => notify(OwnerKey::all_of(source)),
                    Change::Entry(before, after) => {
                        for owner in changed_subjects(before, after).map(|subject| OwnerKey { source, subject }) {
                            if is_usage {
                                subscriptions.lock().note_use(owner, Timestamp::now());
                            }
                            notify(owner..=owner);
                        }
                    }
                };
                follow(events, &sender, on_change).await;
            };
            Running { known, _task: tasks::spawn_scoped("owner watch", task) }
        };
        watches.into_iter().map(start).collect()
    }

    /// What the watches know of the object's users. Call it after `subscribe`, so that a later change queues the object.
    pub fn user_of(&self, object: &Target) -> WatchedUser {
        let (wanted, namespace, running) = (sources::uses_of(object), hash(&object.namespace), self.running.lock());
        let Some(watches) = running.get(&Source::Usage).filter(|_| !object.namespace.is_empty()) else {
            return WatchedUser::Unknown;
        };
        for (resource, watch) in usage::users().into_iter().zip(watches).rev() {
            let known = watch.known.borrow();
            let Some(known) = known.as_ref() else { return WatchedUser::Unknown };
            let mut near = known.range((namespace, 0)..=(namespace, u64::MAX)).map(|(_, user)| user);
            if let Some(user) = near.find(|user| user.subjects.iter().any(|subject| wanted.contains(subject))) {
                return WatchedUser::Found(resource, user.name.to_string());
            }
        }
        WatchedUser::Nobody
    }

    pub fn stop_unused(&self) {
        self.running.lock().retain(|source, _| self.subscriptions.lock().has_subscribers(hash(source)));
    }
}

/// Those that appeared or went, or all of them after an edit that counts.
fn changed_subjects(before: Option<Watched>, after: Option<Watched>) -> impl Iterator<Item = u64> {
    let [before, after] = [before, after].map(Option::unwrap_or_default);
    let is_edited = before.version != after.version;
    let [before, after] = [before, after].map(|watched| BTreeSet::from_iter(watched.subjects));
    if is_edited { &before | &after } else { &before ^ &after }.into_iter()
}
