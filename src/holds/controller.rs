//! Looks after each held object: carries out its DELETE when the hold ends, and then removes its label.
//!
//! The labels and the `HeldDeletion`s are the only state, so a new leader finds all that an earlier one left.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::json;

use super::decide::Record;
use super::decide::needs::holdable;
use super::decide::record::is_labelled;
use super::decide::verdict::{Fate, end_of_operation, fate, still_needed};
use super::holders::{HolderLists, Holds, Look};
use super::{deletions, labels, lift};
use crate::api::{HeldDeletion, Item, Meta, Resource, keys};
use crate::drain::Context;
use crate::drain::requester::Requester;
use crate::inventory::{Event, KindWatches, Subscription};
use crate::k8s::{Error, Result};
use crate::runtime::metrics::METRICS;
use crate::runtime::{Backoff, WorkQueue};
use crate::util::{count, duration};

const WORKERS: usize = 8;
const BACKOFF: Backoff = Backoff(Duration::from_secs(1), Duration::from_mins(1));

/// Between two looks that changes set off. It grows with the hold's age, since a stuck operator may write without end.
const SHORTEST_GAP: Duration = Duration::from_secs(1);
const LONGEST_GAP: Duration = Duration::from_secs(10);
/// A look at many holders lists them all, so without this they would cost the square of their number.
const GAP_FOR_EACH: Duration = Duration::from_millis(20);

/// An object that has the label, or a `HeldDeletion`.
struct Held {
    /// Its kind, namespace and name, once it has been seen with the label.
    place: Option<(Arc<Resource>, String, String)>,
    is_labelled: bool,
    changes: Subscription,
    first_seen: Instant,
    /// How many objects the last look read.
    read: u32,
    no_look_before: Instant,
    /// The UID of the `HeldDeletion` for which each has been done. Neither is worth a second try.
    rehearsed: Option<String>,
    dropped_last_apply: Option<String>,
}

struct Controller<'a> {
    context: &'a Context,
    lists: HolderLists,
    /// The queue and the map are keyed by the object's UID, which is also the name of its `HeldDeletion`.
    queue: Arc<WorkQueue<String>>,
    all: Mutex<HashMap<String, Held>>,
}

pub async fn run(context: &Context) {
    if !context.uninstalls.drains() {
        for failures in 1.. {
            match lift::lift_all(&context.cluster, &context.discovery.cached(), context.may_impersonate).await {
                Err(error) if !error.is_forbidden() => tracing::warn!(%error, "cannot end the holds"),
                // With holds turned off, the chart may have taken away the rights. The labels then stay, and do nothing.
                _ => break,
            }
            tokio::time::sleep(duration::backoff(failures, BACKOFF.0, BACKOFF.1)).await;
        }
        return std::future::pending().await;
    }
    let queue = Arc::new(WorkQueue::new(BACKOFF));
    let controller = Controller { context, lists: HolderLists::default(), queue, all: Mutex::default() };
    let take_turn = async |uid: &String| Box::pin(controller.take_turn(uid)).await;
    let turns = controller.queue.run(WORKERS, "cannot look after a held object", take_turn);
    tokio::join!(controller.watch_labels(), controller.watch_deletions(), turns);
}

impl Controller<'_> {
    fn with<T>(&self, uid: &str, visit: impl FnOnce(&mut Held) -> T) -> T {
        visit(self.all.lock().entry(uid.to_owned()).or_insert_with_key(|uid| {
            let (queue, uid, now) = (self.queue.clone(), uid.clone(), Instant::now());
            Held {
                place: None,
                is_labelled: false,
                changes: self.context.changes.subscribe(move || queue.enqueue(uid.clone())),
                first_seen: now,
                read: 0,
                // The delay also paces a replicator that keeps copying the label to another object.
                no_look_before: now + SHORTEST_GAP,
                rehearsed: None,
                dropped_last_apply: None,
            }
        }))
    }

    /// A custom kind is watched once it has had a labelled object, so that hundreds of kinds cost no second watch each.
    async fn watch_labels(&self) {
        let mut watches = KindWatches::new(&self.context.cluster, |_| labels::labelled(""));
        let (mut mapper, mut seen) = (self.context.discovery.subscribe(), self.context.held_kinds.subscribe());
        mapper.mark_changed();
        loop {
            let (resource, event) = tokio::select! {
                event = watches.next() => event,
                Ok(()) = seen.changed() => {
                    mapper.mark_changed();
                    continue;
                }
                Ok(()) = mapper.changed() => {
                    let is_watched = |it: &&Arc<Resource>| !it.is_custom() || self.context.held_kinds.borrow().contains(&it.kind);
                    watches.set(&holdable(&self.context.discovery.cached()).filter(is_watched).cloned().collect());
                    continue;
                }
            };
            let is_labelled = matches!(event, Event::Apply(_));
            match event {
                Event::Init => {
                    let mut all = self.all.lock();
                    for (uid, held) in all.iter_mut().filter(|(_, it)| it.place.iter().any(|at| at.0 == resource)) {
                        held.is_labelled = false;
                        self.queue.enqueue(uid.clone());
                    }
                }
                // Somebody may have removed the label and left the annotation.
                Event::Apply(Meta { uid, namespace, name, .. }) | Event::Delete(Meta { uid, namespace, name, .. }) => {
                    self.with(&uid, |held| {
                        (held.place, held.is_labelled) = (Some((resource, namespace, name)), is_labelled);
                    });
                    self.queue.enqueue(uid);
                }
                Event::InitDone => {}
            }
            self.count();
        }
    }

    async fn watch_deletions(&self) {
        let (mut store, mut known) = (self.context.held_deletions.clone(), HashMap::new());
        store.mark_changed();
        while store.changed().await.is_ok() {
            let version = |record: &Option<HeldDeletion>| record.as_ref()?.metadata.resource_version.clone();
            let versions: HashMap<String, _> = store
                .borrow_and_update()
                .iter()
                .flatten()
                .map(|(uid, record)| (uid.clone(), version(record)))
                .collect();
            for uid in versions.keys().chain(known.keys()).filter(|uid| versions.get(*uid) != known.get(*uid)) {
                self.with(uid, |held| held.no_look_before = Instant::now());
                self.queue.enqueue(uid.clone());
            }
            known = versions;
            self.count();
        }
    }

    fn count(&self) {
        let (all, asked) = (self.all.lock(), self.context.held_deletions.borrow());
        let is_refused = |uid: &String| asked.as_ref().is_some_and(|asked| asked.contains_key(uid));
        for (state, wanted) in [("needed", false), ("refused", true)] {
            let number = all.iter().filter(|(uid, held)| held.is_labelled && is_refused(uid) == wanted).count();
            METRICS.held_objects.get_or_create(&[("state", state)]).set(count(number).into());
        }
    }

    async fn take_turn(&self, uid: &str) -> Result<Option<Duration>> {
        let (early, age) = self.with(uid, |held| (held.no_look_before - Instant::now(), held.first_seen.elapsed()));
        if !early.is_zero() {
            return Ok(Some(early));
        }
        let gap = (age / 8).clamp(SHORTEST_GAP, LONGEST_GAP).max(GAP_FOR_EACH * self.with(uid, |held| held.read));
        self.with(uid, |held| {
            held.changes.mark_seen();
            // Set before the reads, so that a new `HeldDeletion` that resets it meanwhile gets its look at once.
            held.no_look_before = Instant::now() + gap;
        });
        let next = self.reconcile(uid, gap).await;
        if matches!(next, Ok(None)) && !self.with(uid, |held| held.is_labelled) {
            self.all.lock().remove(uid);
        } else {
            // The gap must not put off a deadline, or the queue's own retry.
            let due = Instant::now() + next.as_ref().map_or(SHORTEST_GAP, |next| next.unwrap_or(gap).min(gap));
            self.with(uid, |held| held.no_look_before = held.no_look_before.min(due));
        }
        next
    }

    /// Gives the time until the next look, if nothing changes first. None if there is nothing more to do.
    async fn reconcile(&self, uid: &str, retry: Duration) -> Result<Option<Duration>> {
        let cluster = &self.context.cluster;
        let holds = Holds::new(self.context, &self.lists);
        let Some(record) = cluster.held_deletion_of(uid).await? else {
            return self.reconcile_label(&holds, uid, retry).await;
        };
        let Some(item) = self.object_of(&record).await? else {
            let left = duration::between(Timestamp::now(), end_of_operation(&record.spec));
            return if left.is_zero() {
                deletions::forget(cluster, record).await.map(|()| None)
            } else {
                Ok(Some(left))
            };
        };
        let (look, asked) =
            (self.follow(uid, holds.look_for_delete(&item.resource, &item.meta).await)?, record.spec.clone());
        match self.advance(&record, &item, &look).await {
            Ok(Fate::Wait) => return Ok(Some(look.lasts(&[asked], retry))),
            // Somebody else has deleted it meanwhile.
            Err(_) if self.object_of(&record).await?.is_none() => {}
            Err(error) if matches!(error, Error::Impossible(_)) || (error.is_refusal() && !error.is_stale_write()) => {
                deletions::forget(cluster, record).await?;
                deletions::report_end(cluster, &asked, &item, &format!("is not carried out: {error}")).await;
            }
            result => _ = result?,
        }
        // The record or the label is still to be removed.
        Ok(Some(SHORTEST_GAP))
    }

    async fn object_of(&self, record: &HeldDeletion) -> Result<Option<Item>> {
        deletions::object_of(&self.context.cluster, &self.context.discovery.cached(), &record.spec).await
    }

    async fn advance(&self, record: &HeldDeletion, item: &Item, look: &Look) -> Result<Fate> {
        let (cluster, Meta { uid, annotations, .. }) = (&self.context.cluster, &item.meta);
        let (asked, this) = (&record.spec, &record.metadata.uid);
        let requester =
            || Requester::new(cluster, &asked.requester, asked.propagation_policy, self.context.may_impersonate);
        let fate = fate(asked, &item.meta, &look.sightings, look.release.as_ref(), look.at);
        match fate {
            // From here on the version tells again whether it has been written.
            Fate::Wait if asked.finalizers_left.as_ref() == Some(&item.meta.finalizers) => {
                let spec = json!({"resourceVersion": item.meta.resource_version, "finalizersLeft": null});
                deletions::amend(cluster, record, spec).await?;
            }
            Fate::Wait => {
                // The client may have been refused by another webhook too. Only a labelled object's rehearsal is denied.
                if is_labelled(&item.meta) && self.with(uid, |held| held.rehearsed != *this) {
                    // No answer in time is no refusal, and a busy API server is the likely cause.
                    let is_slow = |error| if matches!(error, Error::Impossible(_)) { Error::TimedOut } else { error };
                    requester().await?.rehearse(item).await.map_err(is_slow)?;
                    self.with(uid, |held| held.rehearsed.clone_from(this));
                }
                let is_as_asked = asked.is_for(&item.meta) && !asked.conditional;
                if is_as_asked
                    && annotations.contains_key(keys::LAST_APPLIED)
                    && self.with(uid, |held| held.dropped_last_apply != *this)
                {
                    labels::forget_last_apply(cluster, item).await?;
                    self.with(uid, |held| held.dropped_last_apply.clone_from(this));
                }
            }
            Fate::CarryOut => {
                let mapper = self.context.discovery.cached();
                deletions::carry_out(cluster, &mapper, asked, item, self.context.may_impersonate).await?;
            }
            Fate::CallOff => return Err(Error::Impossible("it has been written or installed again since")),
        }
        Ok(fate)
    }

    /// Drops the holders that need the object no more, and with the last one the label.
    async fn reconcile_label(&self, holds: &Holds<'_>, uid: &str, retry: Duration) -> Result<Option<Duration>> {
        let cluster = &self.context.cluster;
        let Some((resource, namespace, name)) = self.with(uid, |held| held.place.clone()) else { return Ok(None) };
        let resource = &resource;
        let object = cluster.or_not_installed(resource, cluster.meta(resource.at(&namespace, &name)).await).await?;
        let Some(object) = object.filter(|object| object.uid == uid) else {
            // The watch of a kind that was uninstalled may not have said so.
            self.with(uid, |held| held.is_labelled = false);
            return Ok(None);
        };
        if !is_labelled(&object) {
            if object.annotations.contains_key(keys::HELD_FOR) {
                labels::store(cluster, resource, &object, None).await?;
            }
            return Ok(None);
        }
        let look = self.follow(uid, holds.look(&object).await)?;
        let needed = still_needed(&object, &look.sightings, look.at);
        // A DELETE that was held meanwhile is bound to the object's version, and comes first.
        if needed != Some(Record::of(&object)) && cluster.held_deletion_of(uid).await?.is_none() {
            labels::store(cluster, resource, &object, needed.as_ref()).await?;
        }
        Ok(Some(needed.map_or(retry, |_| look.lasts(&[], retry))))
    }

    /// Wakes when something that the look read changes. Fails if the look is not whole.
    fn follow(&self, uid: &str, look: Look) -> Result<Look> {
        self.with(uid, |held| {
            held.changes.follow(look.interests.iter().cloned());
            held.read = count(look.sightings.iter().flat_map(|it| &it.objects).map(Vec::len).sum());
        });
        look.failure.clone().map_or(Ok(look), Err)
    }
}
