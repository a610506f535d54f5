//! The controller that adopts, repairs and collects.
//!
//! Watches decide *when* an object is reconciled, and may say that nothing uses it. Every deletion goes by live reads.

mod budget;
mod cache;
mod collector;
mod dependents;
mod owner_watches;
mod progress;
mod reconcile;
mod sources;
mod status;
mod subscriptions;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::sync::watch;

use self::budget::DeletionBudget;
use self::cache::{Key, ObjectCache};
use self::dependents::DependentWatches;
use self::owner_watches::OwnerWatches;
use self::progress::Progress;
use super::Context;
use super::decide::{RuleSet, WatchHistory, cluster_api};
use crate::api::{Meta, RestMapper};
use crate::inventory::Scope;
use crate::k8s::kinds::NAMESPACES;
use crate::runtime::{Backoff, WorkQueue};

/// Batches run side by side, so that one namespace's slow owners do not hold up the rest.
const WORKERS: usize = 4;
/// A larger backlog takes turns with other namespaces.
const MAX_BATCH: usize = 200;
const CONCURRENT_OBJECTS: usize = 16;
const BACKOFF: Backoff = Backoff(Duration::from_secs(1), Duration::from_mins(5));

struct Reconciler {
    context: Context,
    /// Replaced together, so that no rule acts before its watch history is known.
    rules: Mutex<(Arc<RuleSet>, Arc<WatchHistory>)>,
    queue: Arc<WorkQueue<Key>>,
    cache: Mutex<ObjectCache>,
    /// Names and labels only, for namespace selectors.
    namespaces: Mutex<HashMap<String, Arc<Meta>>>,
    owner_watches: OwnerWatches,
    budget: DeletionBudget,
}

/// The rules, and the kinds known at the time, for which the webhooks were last registered.
type Registered = watch::Receiver<Option<(Arc<RuleSet>, Arc<RestMapper>)>>;

/// `last_led` is when the previous leader last renewed the Lease.
pub async fn run(context: Context, last_led: Option<Timestamp>, registered: Registered) {
    let (progress, reported) = watch::channel(Progress::default());
    let stored = WatchHistory::stored(context.rules.borrow().iter().flat_map(|all| all.values()));
    let queue = Arc::new(WorkQueue::new(BACKOFF));
    let reconciler = Arc::new(Reconciler {
        rules: Mutex::new((Arc::default(), Arc::new(stored.after_outage(last_led, Timestamp::now())))),
        cache: Mutex::new(ObjectCache::new(progress.clone())),
        namespaces: Mutex::default(),
        owner_watches: OwnerWatches::new(context.cluster.clone(), queue.clone()),
        budget: DeletionBudget::default(),
        context,
        queue,
    });
    tokio::join!(
        watch_cluster(&reconciler, progress),
        reconciler.queue.run_batches(WORKERS, MAX_BATCH, async |keys| reconciler.reconcile_batch(&keys).await),
        reconciler.context.copies.expire(&reconciler.context.cluster),
        status::run(&reconciler.context, registered, reported),
    );
}

async fn watch_cluster(reconciler: &Arc<Reconciler>, progress: watch::Sender<Progress>) {
    let context = &reconciler.context;
    let (mut rule_sets, mut mappers) = (context.rule_set.clone(), context.discovery.subscribe());
    let mut namespaces = context.cluster.watch_metas(&NAMESPACES, &Scope::all());
    let (mut dependents, mut every_minute) =
        (DependentWatches::default(), tokio::time::interval(Duration::from_mins(1)));
    let mut has_cluster_api = cluster_api::is_installed(&context.discovery.cached());
    rule_sets.mark_changed();
    loop {
        tokio::select! {
            Ok(()) = rule_sets.changed() => {
                let rule_set = rule_sets.borrow_and_update().clone();
                let watches = Arc::new(reconciler.rules.lock().1.for_rules(&rule_set, Timestamp::now()));
                *reconciler.rules.lock() = (rule_set, watches.clone());
                progress.send_modify(|progress| progress.watches = watches);
                dependents.follow_rules(reconciler);
                reconciler.owner_watches.stop_unused();
            }
            Ok(()) = mappers.changed() => {
                dependents.follow_rules(reconciler);
                // An owner's kind that was not served may be now, and any Secret may come to belong to a Cluster.
                let had_cluster_api = has_cluster_api;
                has_cluster_api = cluster_api::is_installed(&context.discovery.cached());
                reconciler.enqueue_where(|_, entry| has_cluster_api != had_cluster_api || entry.has_unknown_owner());
            }
            Some(event) = namespaces.next() => reconciler.on_namespace(event),
            _ = every_minute.tick() => reconciler.owner_watches.stop_unused(),
        }
    }
}
