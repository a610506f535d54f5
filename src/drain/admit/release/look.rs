//! What live reads say of a release, when one of its objects is deleted.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::outcome::{Deleted, Drain, Outcome, undrained};
use super::start::Uninstall;
use crate::api::{Item, Meta, User};
use crate::drain::admit::Context;
use crate::drain::decide::Treatment;
use crate::inventory::helm::{manifest, newest_record};
use crate::k8s::kinds::NAMESPACES;
use crate::k8s::{Error, Result};
use crate::relations::helm::manifest::{FIRST_DELETE_WITHIN, Manifest};
use crate::relations::helm::{self, Uninstaller, is_uninstalling};
use crate::util::duration;

/// Most DELETEs of Helm's objects are no uninstall, and need only this read.
const RECORD_LIMIT: Duration = Duration::from_secs(8);

/// Less than the client's retries last.
const LIMIT: Duration = Duration::from_secs(50);

/// A refused run of Helm is taken to go on while its DELETEs are no further apart than this.
const LONGEST_GAP: Duration = Duration::from_secs(10);

pub struct Look {
    pub began: Instant,
    /// Helm's newest record, and what it lists, if this user is uninstalling the release.
    record: Option<Meta>,
    manifest: Option<Arc<Manifest>>,
    pub outcome: Outcome,
    /// The version of Helm's record for which the client has had its warning. Each look passes it on to the next.
    warned: Arc<Mutex<String>>,
}

impl Look {
    pub fn has(&self, Deleted { kind, member, .. }: &Deleted) -> bool {
        let (Some(record), Some(manifest)) = (&self.record, &self.manifest) else { return false };
        manifest.lists(kind, member) && helm::agrees(member, record, &manifest.namespace)
    }

    pub fn speaks_for(&self, deleted: &Deleted) -> bool {
        !matches!(self.outcome, Outcome::Stranger) || !self.has(deleted)
    }

    /// These warnings, for only one DELETE of each run of Helm. It prints them all.
    pub fn once<T>(&self, warnings: impl IntoIterator<Item = T>) -> impl Iterator<Item = T> {
        let version = self.record.as_ref().map_or("", |record| &record.resource_version);
        let is_first = std::mem::replace(&mut *self.warned.lock(), version.to_owned()) != version;
        // With no record, one run cannot be told from the next.
        let is_due = is_first || version.is_empty();
        warnings.into_iter().filter(move |_| is_due)
    }
}

/// If anything goes wrong before a drain has begun, Helm goes on as it would without Orderly.
pub async fn at_release(context: Arc<Context>, deleted: Arc<Deleted>, last: Option<Arc<Look>>, began: Instant) -> Look {
    let warned = last.as_ref().map(|last| last.warned.clone()).unwrap_or_default();
    let mut look = Look { began, record: None, manifest: None, outcome: Outcome::Plain, warned };
    let found = tokio::time::timeout(LIMIT, Box::pin(outcome(&context, &deleted, last.as_deref(), &mut look))).await;
    look.outcome = match (found.unwrap_or(Err(Error::TimedOut)), last) {
        (Ok(outcome), _) => outcome,
        (Err(_), Some(last)) if look.record.is_none() && matches!(last.outcome, Outcome::Refused { .. }) => {
            (look.record, look.manifest) = (last.record.clone(), last.manifest.clone());
            last.outcome.clone()
        }
        (Err(error), _) if !error.is_lasting() && context.is_draining(&deleted.release, &deleted.user) => {
            Outcome::Unknown
        }
        (Err(error), _) if look.record.is_some() => undrained(&deleted.release, &error.to_string()),
        (Err(error), _) => undrained(&deleted.release, &format!("its records cannot be read: {error}")),
    };
    look
}

async fn outcome(context: &Context, deleted: &Deleted, last: Option<&Look>, look: &mut Look) -> Result<Outcome> {
    let (cluster, Deleted { release, user, .. }) = (&context.background.cluster, deleted);
    let record =
        tokio::time::timeout(RECORD_LIMIT, newest_record(cluster, release)).await.map_err(|_| Error::TimedOut)??;
    let Some(record) = record else { return Ok(Outcome::Plain) };
    let last = last.filter(|last| last.record.as_ref().is_some_and(|known| *known == record.meta));
    let uninstaller = Uninstaller::of(&record.meta);
    let is_recent = |it: &Uninstaller| {
        duration::between(it.at, deleted.at) < FIRST_DELETE_WITHIN
            || last.is_some_and(|last| last.began.elapsed() < LONGEST_GAP)
    };
    let was_refused = !is_uninstalling(&record.meta) && uninstaller.as_ref().is_some_and(is_recent);
    if !(was_refused || is_uninstalling(&record.meta)) || uninstaller.as_ref().is_some_and(|it| it.by != user.username)
    {
        return Ok(Outcome::Plain);
    }
    (look.record, look.manifest) = (Some(record.meta.clone()), last.and_then(|last| last.manifest.clone()));
    // Once Helm has been left to go on, its operator may be gone. So nothing starts later in the same run.
    if let Some(last) =
        last.filter(|last| matches!(last.outcome, Outcome::Plain | Outcome::Undrained(_) | Outcome::Refused { .. }))
    {
        return Ok(last.outcome.clone());
    }
    let (namespace, teardown) = tokio::try_join!(
        cluster.meta(NAMESPACES.named(&record.meta.namespace)),
        cluster.release_teardown_of(&record.meta)
    )?;
    let is_reached = |namespace: &Meta| {
        !namespace.is_deleting()
            && context.uninstalls.treatment_within(namespace, &context.own_namespace) != Treatment::Ignore
    };
    let Some(namespace) = namespace.filter(is_reached) else { return Ok(Outcome::Plain) };
    let manifest = match &look.manifest {
        Some(known) => known.clone(),
        None => look.manifest.insert(Arc::new(manifest(cluster, &record).await?)).clone(),
    };
    let policies = context.lists.policies(&namespace).await?.unwrap_or_default();
    let uninstall =
        Uninstall { context, record: &record, namespace: &namespace, manifest: &manifest, policies: &policies, user };
    let teardown = match teardown.filter(|_| !was_refused) {
        // With no annotation, Orderly did not see who ran Helm.
        Some(begun) if uninstaller.is_none() && begun.spec.requester.iter().all(|it| it.username != user.username) => {
            return Ok(Outcome::Plain);
        }
        Some(begun) => begun,
        None if !look.has(deleted) => return Ok(Outcome::Stranger),
        None if was_refused => {
            let refusal = match uninstall.refusal().await? {
                None => uninstall.protection().await,
                refusal => refusal,
            };
            return Ok(refusal.map_or(Outcome::Plain, |lines| Outcome::Refused { lines, is_told: true }));
        }
        None if uninstaller.is_none() && !may_write(context, user, &record).await? => return Ok(Outcome::Plain),
        None => match uninstall.start(deleted).await? {
            Ok(begun) => begun,
            Err(outcome) => return Ok(outcome),
        },
    };
    let run_began = manifest.written_at.unwrap_or(deleted.at);
    Ok(Outcome::Drain(Arc::new(Drain { teardown, run_began, manifest, policies, attended: Arc::default() })))
}

/// Helm has just written its record, so whoever may not do that is somebody else.
async fn may_write(context: &Context, user: &User, Item { resource, meta, .. }: &Item) -> Result<bool> {
    let cluster = &context.background.cluster;
    Ok(!context.uninstalls.drains()
        || cluster.is_allowed(user, "update", resource, &meta.namespace, &meta.name).await?)
}
