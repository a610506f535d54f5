//! Watches the metadata of every kind, and keeps what no selector can find.
//!
//! That is the owners and the releases of protected objects, so that the API server asks about their deletions and no
//! other, and the custom kinds that have held objects.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use tokio::time::timeout;

use super::context::{Carriers, Context};
use crate::api::{Meta, OwnerRef, Resource, TypeRef, keys};
use crate::inventory::{Event, KindWatches, Scope};
use crate::relations::helm::Release;
use crate::relations::marks::protection;
use crate::relations::volumes::{Disk, is_volume};

/// Kubernetes makes and writes these all the time. Their own DELETE is refused all the same.
const UNWATCHED: [(&str, &str); 7] = [
    ("", "Pod"),
    ("", "Node"),
    ("", "Endpoints"),
    ("apps", "ReplicaSet"),
    ("apps", "ControllerRevision"),
    ("coordination.k8s.io", "Lease"),
    ("discovery.k8s.io", "EndpointSlice"),
];

/// Of one object, near or far.
const MAX_OWNERS: usize = 16;
/// A reference can have any text in place of one.
const UID_BYTES: usize = 36;
/// A new leader first registers its webhooks and resumes its drains, which a list of every kind would delay.
const START_AFTER: Duration = Duration::from_secs(3);
const READ_LIMIT: Duration = Duration::from_secs(2);

pub async fn run(context: &Context) {
    tokio::time::sleep(START_AFTER).await;
    let (mut watches, mut mapper) = (KindWatches::new(&context.cluster, Scope::all()), context.discovery.subscribe());
    // By kind and UID, with the object's own owners as they were when the rest was read.
    let mut all: BTreeMap<(Arc<Resource>, String), (Vec<OwnerRef>, Carriers)> = BTreeMap::new();
    let mut unseen = BTreeSet::new();
    mapper.mark_changed();
    loop {
        let (resource, event) = tokio::select! {
            event = watches.next() => event,
            Ok(()) = mapper.changed(), if context.mode.drains() => {
                let mapper = context.discovery.cached();
                watches.set(&mapper.content().filter(|it| !it.kind.is_any(&UNWATCHED)).cloned().collect());
                continue;
            }
        };
        if matches!(&event, Event::Apply(object) if object.labels.contains_key(keys::HELD)) {
            context.held_kinds.send_if_modified(|kinds| kinds.insert(resource.kind.clone()));
        }
        match event {
            Event::Init => unseen.extend(all.keys().filter(|(kind, _)| *kind == resource).cloned()),
            Event::InitDone => {
                unseen.extract_if(.., |(kind, _)| *kind == resource).for_each(|key| drop(all.remove(&key)));
            }
            Event::Apply(object) if protection(&resource.kind, &object).is_some() => {
                let key = (resource, object.uid.clone());
                unseen.remove(&key);
                let release = Release::of(&object).map(|release| release.name);
                // A volume's claim is in its spec, and can change.
                let is_known = |(owners, it): &(Vec<_>, Carriers)| {
                    !is_volume(&key.0.kind)
                        && *owners == object.owner_references
                        && release.iter().all(|name| it.releases.contains(name))
                };
                if all.get(&key).is_some_and(is_known) {
                    continue;
                }
                let (owners, found) = (object.owner_references.clone(), carriers(context, &key.0, object).await);
                all.insert(key, (owners, found));
            }
            Event::Apply(object) | Event::Delete(object) => {
                if all.remove(&(resource, object.uid)).is_none() {
                    continue;
                }
            }
        }
        let mut whole = Carriers::default();
        for (_, Carriers { owners, releases }) in all.values().cloned() {
            whole.owners.extend(owners);
            whole.releases.extend(releases);
        }
        context.carriers.send_if_modified(|known| std::mem::replace(known, whole) != *known);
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
