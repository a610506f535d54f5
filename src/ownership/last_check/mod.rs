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
use tokio::sync::{Notify, Semaphore};

use self::waiting::Waiting;
use super::Context;
use crate::api::Resource;
use crate::runtime::tasks;

/// Namespaces that are checked side by side share one search.
const CONCURRENT_NAMESPACES: usize = 64;
const CONCURRENT_OBJECTS: usize = 16;
/// Rounds begin on multiples of this, so that those of different namespaces meet.
const TICK: Duration = Duration::from_secs(2);

pub struct LastChecks {
    context: Context,
    /// Each has a task, which removes it once no object waits.
    namespaces: Mutex<HashMap<String, Arc<Namespace>>>,
    turns: Semaphore,
    started: Instant,
}

#[derive(Default)]
struct Namespace {
    waiting: Mutex<Waiting>,
    added: Notify,
}

impl LastChecks {
    pub fn new(context: Context) -> Arc<Self> {
        let turns = Semaphore::new(CONCURRENT_NAMESPACES);
        Arc::new(Self { context, namespaces: Mutex::default(), turns, started: Instant::now() })
    }

    /// The check runs on the caller's runtime.
    pub fn request(self: &Arc<Self>, resource: Arc<Resource>, namespace: String, name: String) {
        let mut namespaces = self.namespaces.lock();
        let namespace = namespaces.entry(namespace).or_insert_with_key(|name| {
            let namespace = Arc::<Namespace>::default();
            tasks::spawn_finite("last check", self.clone().run(name.clone(), namespace.clone()));
            namespace
        });
        if namespace.waiting.lock().add((resource, name)) {
            namespace.added.notify_one();
        }
    }

    async fn run(self: Arc<Self>, name: String, namespace: Arc<Namespace>) {
        loop {
            self.check_due(&name, &namespace.waiting).await;
            let round = {
                let (mut namespaces, waiting) = (self.namespaces.lock(), namespace.waiting.lock());
                if waiting.is_empty() {
                    namespaces.remove(&name);
                    return;
                }
                waiting.next_round()
            };
            if let Some(round) = round {
                let _ = tokio::time::timeout_at(self.tick_after(round).into(), namespace.added.notified()).await;
            }
        }
    }

    async fn check_due(&self, namespace: &str, waiting: &Mutex<Waiting>) {
        let _turn = self.turns.acquire().await;
        let (due, mut batch) = (waiting.lock().due(Instant::now()), self.context.owners.batch());
        for objects in due.chunks(CONCURRENT_OBJECTS) {
            batch.refresh();
            let checks = objects.iter().map(|((resource, name), waited_for)| {
                self.context.check(&batch, resource.at(namespace, name), resource, waited_for.as_deref()).boxed()
            });
            let gone_owners = join_all(checks).await;
            for ((object, _), gone) in objects.iter().zip(gone_owners) {
                match gone {
                    Some(owner) => waiting.lock().wait(object.clone(), owner.uid, Instant::now()),
                    None => waiting.lock().remove(object),
                }
            }
        }
    }

    fn tick_after(&self, moment: Instant) -> Instant {
        let ticks = moment.duration_since(self.started).as_secs() / TICK.as_secs() + 1;
        self.started + Duration::from_secs(ticks * TICK.as_secs())
    }
}
