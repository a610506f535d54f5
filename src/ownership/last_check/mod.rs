//! Carries out the last check, for the objects whose DELETE by the garbage collector was refused.
//!
//! A review has no time for the wait or for the search, and the garbage collector's next try can be minutes away,
//! when the search would be out of date. So the replica that was asked also sends the DELETE. It stores nothing:
//! the garbage collector asks again for as long as the object has its reference.

mod check;
mod waiting;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::FutureExt;
use futures::future::join_all;
use parking_lot::Mutex;

use self::waiting::Waiting;
use super::Context;
use crate::api::Resource;
use crate::runtime::{Backoff, WorkQueue, tasks};

/// Namespaces that are checked side by side share one search.
const CONCURRENT_NAMESPACES: usize = 64;
const CONCURRENT_OBJECTS: usize = 16;
/// Rounds begin on multiples of this, so that those of different namespaces meet.
const TICK: Duration = Duration::from_secs(2);

pub struct LastChecks {
    context: Context,
    /// By namespace. None is empty.
    waiting: Mutex<HashMap<String, Waiting>>,
    /// Of namespaces.
    queue: WorkQueue<String>,
    started: Instant,
}

impl LastChecks {
    /// The checks list whole kinds, so they run on this caller's runtime and not on the review thread.
    pub fn start(context: Context) -> Arc<Self> {
        // No check is tried again from here, so there is no back-off.
        let queue = WorkQueue::new(Backoff(Duration::ZERO, Duration::ZERO));
        let checks = Arc::new(Self { context, waiting: Mutex::default(), queue, started: Instant::now() });
        tasks::spawn("last checks", checks.clone().run());
        checks
    }

    pub fn request(&self, resource: Arc<Resource>, namespace: String, name: String) {
        if self.waiting.lock().entry(namespace.clone()).or_default().add((resource, name)) {
            self.queue.enqueue(namespace);
        }
    }

    async fn run(self: Arc<Self>) {
        let process = async |namespaces: Vec<String>| self.check_due(&namespaces[0]).await;
        self.queue.run_batches(CONCURRENT_NAMESPACES, 1, process).await;
    }

    async fn check_due(&self, namespace: &String) {
        let due = self.edit(namespace, |waiting| waiting.due(Instant::now()));
        let mut batch = self.context.owners.batch();
        for objects in due.chunks(CONCURRENT_OBJECTS) {
            batch.refresh();
            let checks = objects.iter().map(|((resource, name), waited_for)| {
                self.context.check(&batch, resource.at(namespace, name), resource, waited_for.as_deref()).boxed()
            });
            let gone_owners = join_all(checks).await;
            for ((object, _), gone) in objects.iter().zip(gone_owners) {
                self.edit(namespace, |waiting| match gone {
                    Some(owner) => waiting.wait(object.clone(), owner.uid, Instant::now()),
                    None => waiting.remove(object),
                });
            }
        }
        let round = self.edit(namespace, |waiting| waiting.next_round()).map(|round| self.tick_after(round));
        self.queue.enqueue_after(namespace, round.map(|at| at.saturating_duration_since(Instant::now())));
    }

    fn edit<T>(&self, namespace: &str, edit: impl FnOnce(&mut Waiting) -> T) -> T {
        let mut all = self.waiting.lock();
        let mut waiting = all.remove(namespace).unwrap_or_default();
        let result = edit(&mut waiting);
        all.extend((!waiting.is_empty()).then(|| (namespace.to_owned(), waiting)));
        result
    }

    fn tick_after(&self, moment: Instant) -> Instant {
        let ticks = moment.duration_since(self.started).as_secs() / TICK.as_secs() + 1;
        self.started + Duration::from_secs(ticks * TICK.as_secs())
    }
}
