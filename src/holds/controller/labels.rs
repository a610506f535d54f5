//! Removes the label from credentials that no cleanup needs any more.
//!
//! The labels are the only state, so a new leader finds all that an earlier one left.

use std::collections::HashMap;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::select_all;
use jiff::Timestamp;
use parking_lot::Mutex;

use crate::api::{Meta, Resource, keys};
use crate::drain::Context;
use crate::holds::decide::record::is_labelled;
use crate::holds::decide::{Record, verdict};
use crate::holds::live::{self, Holds};
use crate::inventory::Event;
use crate::k8s::Result;
use crate::runtime::metrics::METRICS;
use crate::runtime::queue::{Key, changes};
use crate::runtime::{Backoff, WorkQueue};
use crate::util::{count, duration};

const WORKERS: usize = 2;
const BACKOFF: Backoff = Backoff(Duration::from_secs(1), Duration::from_mins(5));

/// Holders are polled, since watching them would mean a watch for each kind. A late look only leaves the label longer.
const FIRST_POLL: Duration = Duration::from_secs(1);
const SLOWEST_POLL: Duration = Duration::from_secs(30);

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Labelled {
    resource: &'static Resource,
    namespace: String,
    name: String,
}

impl std::fmt::Display for Labelled {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.resource.at(&self.namespace, &self.name).fmt(out)
    }
}

impl Key for Labelled {
    fn group(&self) -> &str {
        &self.namespace
    }
}

struct Controller<'a> {
    context: &'a Context,
    queue: WorkQueue<Labelled>,
    /// With their UIDs.
    labelled: Mutex<HashMap<Labelled, String>>,
}

/// It ends early if nothing is held in this mode.
pub async fn run(context: &Context) {
    if !context.uninstalls.drains() {
        return remove_leftovers(context).await;
    }
    let controller = Controller { context, queue: WorkQueue::new(BACKOFF), labelled: Mutex::default() };
    let reconcile = async |key: &Labelled| {
        let poll = controller.reconcile(key).await?;
        // It may have been labelled again meanwhile, and this replaces the timer that the watch set.
        Ok(controller.labelled.lock().contains_key(key).then_some(poll))
    };
    let counting = changes(&context.held_deletions).for_each(async |()| controller.count());
    tokio::join!(
        controller.watch(),
        counting,
        controller.queue.run(WORKERS, "cannot look after a held object", reconcile)
    );
}

/// With holds turned off, the chart may have taken away the rights for this. The labels then stay, and do nothing.
async fn remove_leftovers(context: &Context) {
    if let Some(error) = live::lift_all(&context.cluster).await.err().filter(|error| !error.is_forbidden()) {
        tracing::warn!(%error, "cannot remove the label {}", keys::HELD);
    }
}

impl Controller<'_> {
    async fn watch(&self) {
        let watch = |resource: &'static Resource| {
            self.context.cluster.watch_metas(resource, &live::labelled("")).map(move |event| (resource, event))
        };
        let mut events = select_all(live::kinds().map(|resource| watch(resource)));
        while let Some((resource, event)) = events.next().await {
            let key = |object: Meta| Labelled { resource, namespace: object.namespace, name: object.name };
            let mut labelled = self.labelled.lock();
            match event {
                Event::Init => labelled.retain(|key, _| key.resource != resource),
                Event::Apply(object) => {
                    let (uid, key) = (object.uid.clone(), key(object));
                    // The delay also paces a replicator that keeps copying the label to another object.
                    if labelled.insert(key.clone(), uid).is_none() {
                        self.queue.enqueue_after(&key, Some(FIRST_POLL));
                    }
                }
                // Somebody may have removed the label and left the annotation.
                Event::Delete(object) => {
                    let key = key(object);
                    labelled.remove(&key);
                    self.queue.enqueue_after(&key, Some(FIRST_POLL));
                }
                Event::InitDone => {}
            }
            drop(labelled);
            self.count();
        }
    }

    fn count(&self) {
        let (labelled, asked) = (self.labelled.lock(), self.context.held_deletions.borrow());
        let refused = labelled.values().filter(|uid| asked.as_ref().is_some_and(|all| all.contains_key(*uid))).count();
        for (state, number) in [("needed", labelled.len() - refused), ("refused", refused)] {
            METRICS.held_objects.get_or_create(&[("state", state)]).set(count(number).into());
        }
    }

    /// Gives the time until the next look.
    async fn reconcile(&self, Labelled { resource, namespace, name }: &Labelled) -> Result<Duration> {
        let (cluster, discovery) = (&self.context.cluster, &self.context.discovery);
        let now = Timestamp::now();
        let Some(object) = cluster.meta(resource.at(namespace, name)).await? else { return Ok(FIRST_POLL) };
        if !is_labelled(&object) {
            if object.annotations.contains_key(keys::HELD_FOR) {
                live::store(cluster, resource, &object, None).await?;
            }
            return Ok(FIRST_POLL);
        }
        let look = Holds::new(self.context, &discovery.cached()).look(&object).await;
        look.failure.map_or(Ok(()), Err)?;
        let (before, after) = (Record::of(&object), verdict::still_needed(&object, &look.sightings, now));
        // A held DELETE is bound to the object's version, and comes first.
        if after.as_ref() != Some(&before) && cluster.held_deletion_of(&object.uid).await?.is_none() {
            live::store(cluster, resource, &object, after.as_ref()).await?;
        }
        let newest = before.holders.iter().map(|holder| holder.at).max().unwrap_or_default();
        Ok((duration::between(newest, now) / 4).clamp(FIRST_POLL, SLOWEST_POLL))
    }
}
