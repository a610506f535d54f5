//! Saves a copy of an object before it is deleted, within a limit on all copies, and deletes those that expire.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use jiff::Timestamp;
use serde_json::Value;
use tokio::sync::watch;

use super::decide::Rule;
use super::decide::saved::{self, Saved, copy_name};
use crate::api::{Meta, PartialObjectMetadata, Resource, keys};
use crate::inventory::{Scope, follow};
use crate::k8s::kinds::SECRETS;
use crate::k8s::{Cluster, Deletion, Error, Result};
use crate::runtime::metrics::METRICS;
use crate::runtime::queue::{changes, run_single};
use crate::runtime::{Backoff, tasks};
use crate::util::duration;

/// A DELETE that something else refuses is tried again and again. A copy that is this recent is not made anew.
const RECENT: Duration = Duration::from_mins(1);
const BACKOFF: Backoff = Backoff(Duration::from_secs(1), Duration::from_mins(5));
const LONGEST_SLEEP: Duration = Duration::from_hours(1);

/// Why the object must stay.
#[derive(Debug, thiserror::Error)]
pub enum NotSaved {
    #[error("even compressed, it does not fit in a Secret of 1 MiB")]
    TooLarge,
    #[error("the saved copies have reached their limit of {0} MiB")]
    Full(usize),
    #[error("it has changed since it was judged")]
    Changed,
    #[error(transparent)]
    Failed(#[from] Error),
}

type Saving<T> = std::result::Result<T, NotSaved>;

/// When each copy expires and what it counts for, by name.
type Known = BTreeMap<String, (Timestamp, usize)>;

pub struct Copies {
    namespace: String,
    limit_mib: usize,
    /// None until they have been listed.
    known: watch::Sender<Option<Known>>,
}

pub fn scope(own_namespace: &str) -> Scope {
    Scope::within(own_namespace).labelled(keys::SAVED)
}

impl Copies {
    pub fn start(cluster: &Cluster, own_namespace: &str, limit_mib: usize) -> Arc<Self> {
        let copies = Arc::new(Self { namespace: own_namespace.to_owned(), limit_mib, known: watch::Sender::new(None) });
        tasks::spawn("saved copies", copies.clone().follow(cluster.clone()));
        copies
    }

    async fn follow(self: Arc<Self>, cluster: Cluster) {
        let entry = |copy: Meta| (copy.name.clone(), Saved::of(&copy).map(|saved| (saved.expires_at, saved.charge())));
        let events = cluster.watch_metas(&SECRETS, &scope(&self.namespace)).map(move |event| event.map(entry));
        follow(events.boxed(), &self.known, drop).await;
    }

    fn forget(&self, name: &str) {
        self.known.send_if_modified(|all| all.as_mut().and_then(|all| all.remove(name)).is_some());
    }

    /// The copy of the object with this UID.
    pub async fn find(&self, cluster: &Cluster, uid: &str) -> Result<Option<(Meta, Saved)>> {
        let copy = cluster.meta(SECRETS.at(&self.namespace, &copy_name(uid))).await?;
        Ok(copy.and_then(|copy| Saved::of(&copy).map(|saved| (copy, saved))))
    }

    /// Saves this very version of the object.
    pub async fn save(&self, cluster: &Cluster, resource: &Resource, object: &Meta, rule: &Rule) -> Saving<Saved> {
        let result = self.write(cluster, resource, object, rule).await;
        if result.as_ref().is_err_and(|why| !matches!(why, NotSaved::Changed)) {
            METRICS.save_failures.inc();
        }
        result
    }

    async fn write(&self, cluster: &Cluster, resource: &Resource, object: &Meta, rule: &Rule) -> Saving<Saved> {
        let is_same = |live: &Meta| (&live.uid, &live.resource_version) == (&object.uid, &object.resource_version);
        let whole = cluster.get::<Value>(resource.at(&object.namespace, &object.name)).await?;
        let whole = whole.filter(|whole| Meta::of(whole).as_ref().is_some_and(is_same)).ok_or(NotSaved::Changed)?;
        let now = Timestamp::now();
        let (kind, meta, rule) = (resource.clone(), object.clone(), rule.clone());
        // A megabyte takes long enough to compress that it would delay the renewal of the Lease.
        let packed = tokio::task::spawn_blocking(move || saved::pack(&kind, &meta, whole, &rule, now)).await;
        let (saved, copy) = packed.map_err(|_| Error::PANICKED)?.ok_or(NotSaved::TooLarge)?;
        match self.find(cluster, &object.uid).await? {
            Some((_, earlier)) if earlier.is_of(object) && duration::between(earlier.at, now) < RECENT => {
                return Ok(earlier);
            }
            Some((earlier, _)) => cluster.delete(Deletion::of(&SECRETS, &earlier, None)).await?,
            None => {}
        }
        let name = copy_name(&object.uid);
        self.reserve(&name, &saved)?;
        let created = cluster.create::<PartialObjectMetadata>(&SECRETS, &self.namespace, &copy).await;
        created.inspect_err(|_| self.forget(&name))?;
        Ok(saved)
    }

    /// Counts the copy before it is written, so that copies made side by side do not pass the limit.
    fn reserve(&self, name: &str, saved: &Saved) -> Saving<()> {
        let mut result = Err(Error::Impossible("the saved copies have not been listed yet").into());
        self.known.send_if_modified(|all| {
            let Some(all) = all else { return false };
            let others: usize = all.iter().filter(|(other, _)| *other != name).map(|(_, (_, charge))| charge).sum();
            let fits = others + saved.charge() <= self.limit_mib.saturating_mul(1 << 20);
            all.extend(fits.then(|| (name.to_owned(), (saved.expires_at, saved.charge()))));
            result = if fits { Ok(()) } else { Err(NotSaved::Full(self.limit_mib)) };
            fits
        });
        result
    }

    /// For the leader.
    pub async fn expire(&self, cluster: &Cluster) {
        let known = self.known.subscribe();
        let reconcile = async || -> Result<Option<Duration>> {
            let now = Timestamp::now();
            let (expired, next, bytes) = {
                let known = known.borrow();
                let all = || known.iter().flatten();
                let expired: Vec<String> =
                    all().filter(|(_, (at, _))| *at <= now).map(|(name, _)| name.clone()).collect();
                let next = all().map(|(_, (at, _))| *at).filter(|at| *at > now).min();
                (expired, next, all().map(|(_, (_, charge))| charge).sum::<usize>())
            };
            METRICS.saved_bytes.set(bytes.try_into().unwrap_or(i64::MAX));
            for name in expired {
                match cluster.meta(SECRETS.at(&self.namespace, &name)).await? {
                    Some(copy) if Saved::of(&copy).is_some_and(|saved| saved.expires_at <= now) => {
                        let deleted = cluster.delete(Deletion::of(&SECRETS, &copy, None)).await;
                        deleted.inspect_err(|error| tracing::warn!(%error, name, "cannot delete an expired copy"))?;
                    }
                    Some(_) => {}
                    None => self.forget(&name),
                }
            }
            Ok(next.map(|at| duration::between(Timestamp::now(), at).min(LONGEST_SLEEP)))
        };
        run_single(changes(&known), BACKOFF, reconcile).await;
    }
}

/// For an Event about a deletion.
pub fn undo_note(saved: Option<&Saved>) -> String {
    let until = |saved: &Saved| saved.expires_at.strftime("%F %T UTC");
    saved
        .map(|saved| format!(". An administrator can undo that with orderly restore until {}", until(saved)))
        .unwrap_or_default()
}
