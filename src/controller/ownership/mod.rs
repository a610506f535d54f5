//! The reconciler that adopts, repairs and collects.
//!
//! Watches only decide *when* an object is looked at. Each look is made of live reads.

mod allowance;
mod collector;
mod dependents;
mod index;
mod signals;
mod worker;

use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio::task::JoinSet;

use self::index::{Counts, Index};
use super::Context;
use crate::cluster::kinds::NAMESPACES;
use crate::cluster::watch::Scope;
use crate::decide::ownership::rulebook::Rulebook;
use crate::decide::ownership::watch::Watches;

/// Batches run side by side, so that one namespace's slow owners do not hold up the rest.
const MAX_BATCHES: usize = 4;
const CONCURRENT_OBJECTS: usize = 16;
const IDLE_TICK: Duration = Duration::from_mins(1);

/// What the rules' statuses report.
#[derive(Default)]
pub struct Progress {
    pub counts: Counts,
    pub watches: Arc<Watches>,
}

struct Reconciler {
    context: Arc<Context>,
    /// Replaced together, so that no rule acts before it is known since when it has been watched.
    rules: Mutex<(Arc<Rulebook>, Arc<Watches>)>,
    index: Mutex<Index>,
    /// Rung whenever the index may have work, or new counts.
    bell: Notify,
    signals: signals::Signals,
    allowance: allowance::Allowance,
}

impl Reconciler {
    fn update<T>(&self, change: impl FnOnce(&mut Index) -> T) -> T {
        let result = change(&mut self.index.lock());
        self.bell.notify_one();
        result
    }
}

pub async fn run(context: Arc<Context>, progress: watch::Sender<Progress>) {
    let (mut rulebooks, mut catalogs) = (context.rulebook.clone(), context.discovery.subscribe());
    let mut namespaces = context.cluster.watch_metas(&NAMESPACES, &Scope::all());
    let (signals, mut wanted) = signals::Signals::new();
    let stored = Watches::stored(context.rules.borrow().iter().flat_map(|all| all.values()));
    let reconciler = Arc::new(Reconciler {
        rules: Mutex::new((Arc::default(), Arc::new(stored.after_outage(context.last_led, Timestamp::now())))),
        context,
        index: Mutex::default(),
        bell: Notify::new(),
        signals,
        allowance: allowance::Allowance::default(),
    });
    let (mut dependents, mut sources, mut batches) =
        (dependents::Watches::default(), signals::Sources::default(), JoinSet::new());
    rulebooks.mark_changed();
    loop {
        let next = {
            let mut index = reconciler.index.lock();
            while batches.len() < MAX_BATCHES {
                let Some(batch) = index.take_batch() else { break };
                batches.spawn(worker::run(reconciler.clone(), batch));
            }
            if let Some(changed) = index.take_counts() {
                progress.send_modify(|progress| progress.counts = changed);
            }
            index.next_timer().filter(|_| batches.len() < MAX_BATCHES)
        };
        tokio::select! {
            Ok(()) = rulebooks.changed() => {
                let rulebook = rulebooks.borrow_and_update().clone();
                let watches = Arc::new(reconciler.rules.lock().1.for_rules(&rulebook, Timestamp::now()));
                *reconciler.rules.lock() = (rulebook, watches.clone());
                progress.send_modify(|progress| progress.watches = watches);
                dependents.follow_rules(&reconciler);
                sources.stop_unused(&reconciler);
            }
            Ok(()) = catalogs.changed() => {
                dependents.follow_rules(&reconciler);
                reconciler.index.lock().wake_doubtful();
            }
            Some(source) = wanted.recv() => sources.start(&reconciler, source),
            Some(change) = namespaces.next() => reconciler.index.lock().note_namespace(change),
            Some(_) = batches.join_next() => {}
            () = reconciler.bell.notified() => {}
            () = tokio::time::sleep(next.unwrap_or(IDLE_TICK).min(IDLE_TICK)) => sources.stop_unused(&reconciler),
        }
    }
}
