//! Carries out each held DELETE when its hold ends.

use std::collections::HashSet;
use std::time::Duration;

use futures::StreamExt;
use jiff::Timestamp;
use parking_lot::Mutex;

use crate::api::keys;
use crate::drain::Context;
use crate::drain::requester::Requester;
use crate::holds::decide::record::{OPERATION, is_labelled};
use crate::holds::decide::verdict::{Fate, fate};
use crate::holds::live::{self, Holds};
use crate::inventory::{Event, Scope};
use crate::k8s::kinds::HELD_DELETIONS;
use crate::k8s::{Error, Result};
use crate::runtime::{Backoff, WorkQueue};
use crate::util::duration;

const WORKERS: usize = 4;
const BACKOFF: Backoff = Backoff(Duration::from_secs(1), Duration::from_mins(1));
const FIRST_POLL: Duration = Duration::from_secs(1);
const SLOWEST_POLL: Duration = Duration::from_secs(10);

struct Controller<'a> {
    context: &'a Context,
    /// The records whose DELETE other webhooks are known to allow.
    rehearsed: Mutex<HashSet<String>>,
}

/// It ends at once if nothing is held in this mode.
pub async fn run(context: &Context) {
    if !context.uninstalls.drains() {
        return;
    }
    let (controller, queue) = (Controller { context, rehearsed: Mutex::default() }, WorkQueue::<String>::new(BACKOFF));
    let watching = context.cluster.watch_metas(&HELD_DELETIONS, &Scope::all()).for_each(async |event| match event {
        Event::Apply(record) => queue.enqueue(record.name),
        Event::Delete(record) => drop(controller.rehearsed.lock().remove(&record.name)),
        Event::Init | Event::InitDone => {}
    });
    let reconcile = async |uid: &String| Box::pin(controller.reconcile(uid)).await;
    tokio::join!(watching, queue.run(WORKERS, "cannot look after a held DELETE", reconcile));
}

impl Controller<'_> {
    async fn reconcile(&self, uid: &str) -> Result<Option<Duration>> {
        let (cluster, now) = (&self.context.cluster, Timestamp::now());
        let Some(record) = cluster.held_deletion_of(uid).await? else { return Ok(None) };
        let asked = &record.spec;
        let Some(item) = live::object_of(cluster, asked).await? else {
            // The requester's next DELETE is known by it to be of the same operation.
            let left = duration::between(now, duration::after(asked.refused_at, OPERATION.unsigned_abs()));
            return if left.is_zero() { live::forget(cluster, record).await.map(|()| None) } else { Ok(Some(left)) };
        };
        let mapper = self.context.discovery.cached();
        let holds = Holds::new(self.context, &mapper);
        let (look, release) = tokio::join!(holds.look(&item.meta), holds.release_record(&item.meta));
        look.failure.map_or(Ok(()), Err)?;
        let requester =
            || Requester::new(cluster, &asked.requester, asked.propagation_policy, self.context.may_impersonate);
        let is_applied = item.meta.annotations.contains_key(keys::LAST_APPLIED)
            && item.meta.resource_version == asked.resource_version
            && !asked.conditional;
        let result = match fate(asked, &item.meta, &look.sightings, release?.as_ref(), now) {
            // The client may have been refused by another webhook too. Only a labelled object's rehearsal is denied.
            Fate::Wait if is_labelled(&item.meta) && !self.rehearsed.lock().contains(uid) => {
                requester().await?.rehearse(&item).await.map(|()| _ = self.rehearsed.lock().insert(uid.to_owned()))
            }
            Fate::Wait if is_applied => live::forget_last_apply(cluster, &item).await,
            Fate::Wait => Ok(()),
            Fate::CarryOut => {
                let deleted = requester().await?.delete_as_asked(&item).await;
                if deleted.is_ok() {
                    live::report_end(cluster, asked, &item, "is carried out").await;
                }
                deleted
            }
            Fate::CallOff => Err(Error::Impossible("it has been written or installed again since")),
        };
        match result {
            Err(error) if matches!(error, Error::Impossible(_)) || (error.is_refusal() && !error.is_stale_write()) => {
                let (asked, outcome) = (asked.clone(), format!("is not carried out: {error}"));
                live::forget(cluster, record).await?;
                live::report_end(cluster, &asked, &item, &outcome).await;
                Ok(None)
            }
            result => {
                result.map(|()| Some((duration::between(asked.requested_at, now) / 8).clamp(FIRST_POLL, SLOWEST_POLL)))
            }
        }
    }
}
