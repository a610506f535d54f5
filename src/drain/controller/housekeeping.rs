//! Creates Teardowns for stuck namespaces, removes leftover draining labels, and deletes expired Teardowns.

use std::collections::HashMap;
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::Mutex;
use prometheus_client::metrics::{family::Family, gauge::Gauge};
use serde_json::Value;

use super::Context;
use crate::api::{Labels, Meta, PartialObjectMetadata, Phase, Teardown, keys};
use crate::drain::decide::drain::expires_at;
use crate::drain::decide::{Policies, Treatment};
use crate::inventory::{Event, Store};
use crate::k8s::kinds::{NAMESPACES, TEARDOWNS};
use crate::k8s::{Cluster, Deletion, Error, Result};
use crate::runtime::metrics::METRICS;
use crate::runtime::{Backoff, WorkQueue};
use crate::util::{count, duration};

const BACKOFF: Backoff = Backoff(Duration::from_secs(1), Duration::from_secs(30));

/// The watches only say what to queue. Each job begins with a live read.
pub struct Housekeeping<'a> {
    context: &'a Context,
    policies: Store,
    /// By the Teardown's name.
    phases: Mutex<HashMap<String, Phase>>,
    /// The namespaces that are Terminating or have the draining label.
    namespaces: Mutex<HashMap<String, Meta>>,
    namespace_queue: WorkQueue<String>,
    expiry_queue: WorkQueue<String>,
}

impl<'a> Housekeeping<'a> {
    pub fn new(context: &'a Context, policies: Store) -> Self {
        let [namespace_queue, expiry_queue] = [BACKOFF; 2].map(WorkQueue::new);
        let (phases, namespaces) = Default::default();
        Self { context, policies, phases, namespaces, namespace_queue, expiry_queue }
    }

    pub fn on_teardown(&self, event: Event<Option<Teardown>>) {
        if matches!(event, Event::InitDone) {
            self.enqueue_namespaces();
        }
        let mut phases = self.phases.lock();
        match event {
            Event::Init => phases.clear(),
            Event::Apply(Some(teardown)) => {
                phases.insert(teardown.name().to_owned(), teardown.phase());
                self.expiry_queue.enqueue_after(&teardown.name().to_owned(), time_to_expiry(&teardown));
            }
            Event::Delete(Some(teardown)) => {
                phases.remove(teardown.name());
                self.expiry_queue.remove(&teardown.name().to_owned());
                self.namespace_queue.enqueue(teardown.spec.namespace.name);
            }
            Event::InitDone | Event::Apply(None) | Event::Delete(None) => {}
        }
        count_phases(&METRICS.teardowns, &phases.values().copied().collect::<Vec<_>>());
    }

    pub fn on_namespace(&self, event: Event<Meta>) {
        let mut namespaces = self.namespaces.lock();
        match event {
            Event::Init => namespaces.clear(),
            Event::Apply(namespace) if namespace.is_deleting() || namespace.labels.contains_key(keys::DRAINING) => {
                namespaces.insert(namespace.name.clone(), namespace.clone());
                if !self.has_record(&Teardown::name_for(&namespace)) {
                    let wait =
                        self.time_until_stuck(&namespace).or((!namespace.is_deleting()).then_some(Duration::ZERO));
                    self.namespace_queue.enqueue_after(&namespace.name, wait);
                }
            }
            Event::Apply(namespace) | Event::Delete(namespace) => {
                namespaces.remove(&namespace.name);
                self.namespace_queue.remove(&namespace.name);
            }
            Event::InitDone => {}
        }
    }

    pub fn enqueue_namespaces(&self) {
        let all: Vec<_> =
            self.namespaces.lock().values().map(|meta| (meta.name.clone(), Teardown::name_for(meta))).collect();
        all.into_iter()
            .filter(|(_, record)| !self.has_record(record))
            .for_each(|(name, _)| self.namespace_queue.enqueue(name));
    }

    /// None unless the namespace is known to be draining or Terminating.
    pub fn labels_of(&self, namespace: &str) -> Option<Labels> {
        self.namespaces.lock().get(namespace).map(|meta| meta.labels.clone())
    }

    pub fn has_record(&self, name: &str) -> bool {
        self.phases.lock().contains_key(name)
    }

    pub async fn run(&self) {
        let warn = |name: &str, error: &Error| {
            if !error.is_stale_write() {
                tracing::warn!(%error, name, "cannot look after a namespace or its record");
            }
        };
        tokio::join!(
            self.namespace_queue.run(1, async |name| self.reconcile(name).await.inspect_err(|error| warn(name, error))),
            self.expiry_queue.run(1, async |name| self.expire(name).await.inspect_err(|error| warn(name, error))),
        );
    }

    /// None unless the namespace is Terminating, and is one that Orderly would drain.
    fn time_until_stuck(&self, namespace: &Meta) -> Option<Duration> {
        let is_drained = self.context.mode.treatment(namespace, &self.context.own_namespace) == Treatment::Drain;
        let since = namespace.deletion_timestamp.filter(|_| is_drained)?;
        let policies: Vec<Value> = self.policies.borrow().iter().flat_map(|all| all.values().cloned()).collect();
        let blocked_after = Policies::select(&policies, &namespace.labels).blocked_after();
        Some(blocked_after.saturating_sub(duration::between(since, Timestamp::now())))
    }

    /// For a namespace with no Teardown: creates one if it is stuck, or removes a draining label that is left over.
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

    async fn expire(&self, name: &str) -> Result<Option<Duration>> {
        let cluster = &self.context.cluster;
        let Some(teardown) = cluster.get::<Teardown>(TEARDOWNS.named(name)).await? else { return Ok(None) };
        expire(cluster, teardown).await
    }
}

pub fn count_phases(gauges: &Family<[(&'static str, String); 1], Gauge>, phases: &[Phase]) {
    for phase in Phase::ALL {
        let number = count(phases.iter().filter(|known| **known == phase).count());
        gauges.get_or_create(&[("phase", format!("{phase:?}"))]).set(number.into());
    }
}

/// Deletes a record that has expired, or gives the time until it does.
pub async fn expire(cluster: &Cluster, teardown: Teardown) -> Result<Option<Duration>> {
    let left = time_to_expiry(&teardown);
    if left != Some(Duration::ZERO) {
        return Ok(left);
    }
    let (resource, meta) = (teardown.resource(), Meta::from(teardown.metadata));
    cluster.delete(Deletion::of(resource, &meta, None).if_version(Some(&meta.resource_version))).await.map(|()| None)
}

fn time_to_expiry(teardown: &Teardown) -> Option<Duration> {
    Some(duration::between(Timestamp::now(), expires_at(teardown.status.as_ref()?)?))
}
