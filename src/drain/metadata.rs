//! Watches the metadata of every kind, and keeps what no selector can find.
//!
//! That is the releases that may have a cleanup, and the owners and releases of protected objects, so that the API
//! server asks about their deletions and no other. And it is the custom kinds that have held objects.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep_until, timeout};

use super::context::{Carriers, Context};
use super::decide::uninstall::signs::{Owning, Sign};
use crate::api::{Meta, OwnerRef, Resource, TypeRef, keys};
use crate::inventory::{Event, KindStore, KindWatches, Scope};
use crate::relations::helm::Release;
use crate::relations::marks::protection;
use crate::relations::volumes::{Disk, is_volume};

/// Kubernetes makes and writes these all the time, so only those that a chart may hold are watched.
const BUSY: [(&str, &str); 7] = [
    ("", "Pod"),
    ("", "Node"),
    ("", "Endpoints"),
    ("apps", "ReplicaSet"),
    ("apps", "ControllerRevision"),
    ("coordination.k8s.io", "Lease"),
    ("discovery.k8s.io", "EndpointSlice"),
];

/// Kubernetes copies Helm's label to what it makes, and adds one of these.
const MADE: &str = "!pod-template-hash,!controller-revision-hash,!batch.kubernetes.io/job-name,\
    !endpoints.kubernetes.io/managed-by,!endpointslice.kubernetes.io/managed-by";

/// Of one object, near or far.
const MAX_OWNERS: usize = 16;
/// A reference can have any text in place of one.
const UID_BYTES: usize = 36;
/// A new leader first registers its webhooks and resumes its drains, which a list of every kind would delay.
const START_AFTER: Duration = Duration::from_secs(3);
const READ_LIMIT: Duration = Duration::from_secs(2);

/// A kind that has not been listed by then is left out.
const FIRST_LISTS: Duration = Duration::from_secs(30);
/// Lets a burst of changes cost one pass over all that is kept.
const BATCHING: Duration = Duration::from_millis(20);

/// The object's own owners, as they were when its carriers were read.
type Protected = (Vec<OwnerRef>, Carriers);

#[derive(Default)]
struct Kept {
    protected: KindStore<Protected>,
    signs: KindStore<Sign>,
    owning: Owning,
}

fn scope(resource: &Resource) -> Scope {
    let labels = resource.kind.is_any(&BUSY).then(|| format!("{}=Helm,{MADE}", keys::MANAGED_BY));
    Scope::all().labelled(labels.unwrap_or_default())
}

pub async fn run(context: &Context) {
    tokio::time::sleep(START_AFTER).await;
    let (mut watches, mut mapper) = (KindWatches::new(&context.cluster, scope), context.discovery.subscribe());
    let (mut kept, mut drains, listed_by) = (Kept::default(), context.releases.clone(), Instant::now() + FIRST_LISTS);
    let (mut is_listed, mut due) = (false, None);
    mapper.mark_changed();
    loop {
        let has_changed = tokio::select! {
            (resource, event) = watches.next() => kept.note(context, &resource, event).await,
            Ok(()) = drains.changed() => true,
            Ok(()) = mapper.changed(), if context.mode.drains() => {
                let kinds = context.discovery.cached().content().cloned().collect();
                watches.set(&kinds);
                kept.protected.set(&kinds);
                kept.signs.set(&kinds);
                true
            }
            () = sleep_until(listed_by), if !is_listed && context.mode.drains() => {
                is_listed = true;
                true
            }
            () = sleep_until(due.unwrap_or(listed_by)), if due.is_some() => {
                (is_listed, due) = (is_listed || kept.signs.is_whole(), None);
                let whole = kept.carriers(context, is_listed);
                context.carriers.send_if_modified(|known| std::mem::replace(known, whole) != *known);
                false
            }
        };
        due = due.or_else(|| has_changed.then(|| Instant::now() + BATCHING));
    }
}

impl Kept {
    /// Gives whether anything has changed.
    async fn note(&mut self, context: &Context, resource: &Arc<Resource>, event: Event<Meta>) -> bool {
        let mut protected = None;
        if let Event::Apply(object) = &event {
            if object.labels.contains_key(keys::HELD) {
                context.held_kinds.send_if_modified(|kinds| kinds.insert(resource.kind.clone()));
            }
            if protection(&resource.kind, object).is_some() {
                protected = Some(self.protected_entry(context, resource, object).await);
            }
        }
        let has_sign = self.signs.note(resource, event.as_ref().map(|it| (it.uid.clone(), Sign::of(resource, it))));
        self.protected.note(resource, event.map(|it| (it.uid, protected))) || has_sign
    }

    async fn protected_entry(&self, context: &Context, resource: &Arc<Resource>, object: &Meta) -> Protected {
        let release = Release::of(object).map(|release| release.name);
        // A volume's claim is in its spec, and can change.
        let is_current = |(owners, it): &&Protected| {
            !is_volume(&resource.kind)
                && *owners == object.owner_references
                && release.iter().all(|name| it.releases.contains(name))
        };
        match self.protected.get(resource, &object.uid).filter(is_current) {
            Some(known) => known.clone(),
            None => (object.owner_references.clone(), carriers(context, resource, object.clone()).await),
        }
    }

    fn carriers(&mut self, context: &Context, is_listed: bool) -> Carriers {
        let mut whole = Carriers::default();
        for (.., (_, it)) in self.protected.entries() {
            whole.owners.extend(it.owners.clone());
            whole.releases.extend(it.releases.clone());
        }
        // A drain goes on after the objects that showed it have gone.
        let drains = context.releases.borrow();
        let drains = drains.iter().flat_map(|all| all.values().flatten()).filter(|it| !it.is_closed());
        let mut names = self.owning.releases(&self.signs.entries().map(|(.., sign)| sign));
        names
            .extend(drains.filter_map(|it| Some(it.spec.release.as_ref()?.name.clone())).chain(whole.releases.clone()));
        Carriers { with_cleanups: names, is_known: is_listed, ..whole }
    }
}

/// An owner that cannot be read is counted, but its own owners are not.
async fn carriers(context: &Context, resource: &Arc<Resource>, mut object: Meta) -> Carriers {
    // A disk goes with its claim, as a dependent does with its owner.
    if is_volume(&resource.kind)
        && let Ok(Ok(Some(body))) = timeout(READ_LIMIT, context.cluster.get(resource.named(&object.name))).await
        && let Some(Disk { claim, .. }) = Disk::of(&body)
    {
        let (api_version, kind) = ("v1".to_owned(), "PersistentVolumeClaim".to_owned());
        object.owner_references =
            vec![OwnerRef { api_version, kind, name: claim.name, uid: claim.uid, ..OwnerRef::default() }];
        object.namespace = claim.namespace;
    }
    let (mapper, mut found, mut pending) = (context.discovery.cached(), Carriers::default(), vec![object]);
    while let Some(object) = pending.pop() {
        found.releases.extend(Release::of(&object).map(|release| release.name));
        for owner in object.owner_references.iter().filter(|it| it.uid.len() <= UID_BYTES) {
            let Ok(resource) = mapper.resolve(&TypeRef::new(&owner.api_version, &owner.kind)) else { continue };
            if found.owners.len() < MAX_OWNERS && found.owners.insert(owner.uid.clone(), resource.clone()).is_none() {
                let read = context.cluster.meta(resource.at(&object.namespace, &owner.name));
                pending.extend(timeout(READ_LIMIT, read).await.into_iter().flatten().flatten());
            }
        }
    }
    found
}
