//! Looks after namespaces that have no Teardown: makes one for a stuck namespace, and removes a leftover label.

use std::collections::HashMap;
use std::time::Duration;

use futures::StreamExt;
use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::Value;

use crate::api::{Meta, PartialObjectMetadata, Teardown, keys};
use crate::drain::Context;
use crate::drain::decide::Treatment;
use crate::inventory::{Event, Scope, Store};
use crate::k8s::Result;
use crate::k8s::kinds::{NAMESPACES, TEARDOWNS};
use crate::relations::Policies;
use crate::runtime::queue::{Backoff, WorkQueue, changes};
use crate::util::duration;

const BACKOFF: Backoff = Backoff(Duration::from_secs(1), Duration::from_secs(30));

/// The watches only say what to queue. Each job begins with a live read.
pub struct StuckNamespaces<'a> {
    context: &'a Context,
    policies: Store,
    /// By the Teardown's name.
    has_record: &'a dyn Fn(&str) -> bool,
    /// The namespaces that are Terminating or have the draining label, each with the name of its Teardown.
    going: Mutex<HashMap<String, String>>,
    queue: WorkQueue<String>,
}

impl<'a> StuckNamespaces<'a> {
    pub fn new(context: &'a Context, policies: Store, has_record: &'a dyn Fn(&str) -> bool) -> Self {
        Self { context, policies, has_record, going: Mutex::default(), queue: WorkQueue::new(BACKOFF) }
    }

    pub async fn run(&self) {
        let namespaces = self.context.cluster.watch_metas(&NAMESPACES, &Scope::all());
        tokio::join!(
            namespaces.for_each(async |event| self.on_namespace(event)),
            changes(&self.policies).for_each(async |()| self.enqueue_all()),
            self.queue.run(1, "cannot look after a namespace or its record", async |name| self.reconcile(name).await),
        );
    }

    pub fn enqueue_all(&self) {
        for (name, _) in self.going.lock().iter().filter(|(_, record)| !(self.has_record)(record)) {
            self.queue.enqueue(name.clone());
        }
    }

    fn on_namespace(&self, event: Event<Meta>) {
        let mut going = self.going.lock();
        match event {
            Event::Init => going.clear(),
            Event::Apply(namespace) if namespace.is_deleting() || namespace.labels.contains_key(keys::DRAINING) => {
                let record = Teardown::name_for(&namespace);
                if !(self.has_record)(&record) {
                    let wait =
                        self.time_until_stuck(&namespace).or((!namespace.is_deleting()).then_some(Duration::ZERO));
                    self.queue.enqueue_after(&namespace.name, wait);
                }
                going.insert(namespace.name, record);
            }
            Event::Apply(namespace) | Event::Delete(namespace) => {
                going.remove(&namespace.name);
                self.queue.remove(&namespace.name);
            }
            Event::InitDone => {}
        }
    }

    /// None unless the namespace is Terminating, and is one that Orderly would drain.
    fn time_until_stuck(&self, namespace: &Meta) -> Option<Duration> {
        let is_drained = self.context.mode.treatment(namespace, &self.context.own_namespace) == Treatment::Drain;
        let since = namespace.deletion_timestamp.filter(|_| is_drained)?;
        let policies: Vec<Value> = self.policies.borrow().iter().flat_map(|all| all.values().cloned()).collect();
        let blocked_after = Policies::select(&policies, &namespace.labels).blocked_after();
        Some(blocked_after.saturating_sub(duration::between(since, Timestamp::now())))
    }

    async fn reconcile(&self, name: &str) -> Result<Option<Duration>> {
        let cluster = &self.context.cluster;
        let Some(namespace) = cluster.meta(NAMESPACES.named(name)).await? else { return Ok(None) };
        if cluster.teardown_of(&namespace).await?.is_some() {
            return Ok(None);
        }
        match (namespace.deletion_timestamp, self.time_until_stuck(&namespace)) {
            (Some(since), Some(Duration::ZERO)) => {
                tracing::info!(namespace = name, "a namespace that went Terminating without Orderly is stuck");
                let teardown = Teardown::of(&namespace, None, since);
                cluster.create::<PartialObjectMetadata>(&TEARDOWNS, "", &teardown).await.map(|_| None)
            }
            (None, _) if namespace.labels.contains_key(keys::DRAINING) => {
                cluster.set_latch(&namespace, false).await.map(|()| None)
            }
            (_, wait) => Ok(wait),
        }
    }
}
