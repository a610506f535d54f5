//! The live reads and the writes behind holds, for the webhook, the controller and the commands.

use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::decide::verdict::{self, Attempt, Fate};
use super::decide::{Hold, Holder, Record, Sighting, Verdict, needs, record};
use crate::admission::Signer;
use crate::api::builtin::view;
use crate::api::{
    GroupKind, HeldDeletion, HeldDeletionSpec, Item, Labels, Meta, Resource, RestMapper, TypeRef, User, keys,
};
use crate::drain::Context;
use crate::drain::decide::{Policies, TeardownMode};
use crate::drain::requester::Requester;
use crate::inventory::Scope;
use crate::inventory::helm::newest_record;
use crate::k8s::events::Event;
use crate::k8s::kinds::{
    CLUSTER_ROLE_BINDINGS, CLUSTER_ROLES, HELD_DELETIONS, NAMESPACES, POLICIES, ROLE_BINDINGS, ROLES, SECRETS,
    SERVICE_ACCOUNTS,
};
use crate::k8s::write::retry_on_conflict;
use crate::k8s::{Cluster, Deletion, Error, Result};
use crate::relations::helm::{Release, Status};
use crate::util::text;

/// A conversion webhook can hang a read, and the garbage collector's worker waits for the answer.
const READ_LIMIT: Duration = Duration::from_secs(2);

/// The kinds that can be held.
pub fn kinds() -> [&'static Arc<Resource>; 6] {
    [&SECRETS, &SERVICE_ACCOUNTS, &ROLES, &ROLE_BINDINGS, &CLUSTER_ROLES, &CLUSTER_ROLE_BINDINGS]
}

pub fn resource_of(kind: &GroupKind) -> Option<&'static Arc<Resource>> {
    kinds().into_iter().find(|resource| resource.kind == *kind)
}

/// The labelled objects of a namespace, or with an empty name of all.
pub fn labelled(namespace: &str) -> Scope {
    Scope::within(namespace).labelled(format!("{}=true", keys::HELD))
}

pub struct Holds<'a> {
    pub cluster: &'a Cluster,
    pub mapper: &'a RestMapper,
    pub mode: TeardownMode,
    pub own_namespace: &'a str,
    /// A command has none, and takes the annotation at its word.
    pub signer: Option<&'a Signer>,
}

/// What a look at an object's holders found.
pub struct Look {
    pub sightings: Vec<Sighting>,
    /// Why the policies or a namespace could not be read. The defaults then stand in for them.
    pub failure: Option<Error>,
}

impl<'a> Holds<'a> {
    pub fn new(context: &'a Context, mapper: &'a RestMapper) -> Self {
        let (cluster, own_namespace, signer) = (&context.cluster, &context.own_namespace, &context.signer);
        Self { cluster, mapper, mode: context.uninstalls, own_namespace, signer: Some(signer) }
    }

    /// A command does not know the server's mode, but the server labels nothing outside its reach.
    pub fn for_commands(cluster: &'a Cluster, mapper: &'a RestMapper) -> Self {
        Self { cluster, mapper, mode: TeardownMode::All, own_namespace: keys::DEFAULT_NAMESPACE, signer: None }
    }

    /// What a DELETE of the object meets. `earlier` are the user's DELETEs that have been held lately.
    pub async fn verdict(&self, held: &Meta, user: &User, earlier: &[HeldDeletionSpec]) -> Verdict {
        if !record::is_labelled(held) || !needs::can_be_held(held) {
            return Verdict::Pass;
        }
        let now = Timestamp::now();
        let (look, release) = tokio::join!(self.look(held), limited(self.release_record(held)));
        let release = release.ok().flatten();
        let release_status = release.as_ref().map(Status::of);
        Attempt { held, user, earlier, release_status, now }.verdict(&look.sightings)
    }

    /// The hold on the object, whomever it binds.
    pub async fn hold_on(&self, held: &Meta) -> Option<Hold> {
        self.verdict(held, &User::default(), &[]).await.into_hold()
    }

    pub fn record(&self, held: &Meta) -> Record {
        Record::of(held).verified(|text, signature| self.signer.is_none_or(|signer| signer.has_signed(text, signature)))
    }

    /// Leaves out every holder that is gone, or in a namespace where nothing is held.
    pub async fn look(&self, held: &Meta) -> Look {
        let recorded = self.record(held).holders;
        let owners = held.owner_references.iter().filter(|owner| recorded.iter().all(|known| known.uid != owner.uid));
        let owners = owners.filter_map(|owner| {
            let resource = self.mapper.resolve(&TypeRef::new(&owner.api_version, &owner.kind)).ok()?;
            Some(Holder {
                api_version: owner.api_version.clone(),
                kind: owner.kind.clone(),
                namespace: if resource.namespaced { held.namespace.clone() } else { String::new() },
                name: owner.name.clone(),
                uid: owner.uid.clone(),
                ..Holder::default()
            })
        });
        let holders: Vec<(Holder, bool)> =
            recorded.iter().map(|holder| (holder.clone(), true)).chain(owners.map(|owner| (owner, false))).collect();
        let mut names: Vec<&str> = holders.iter().map(|(holder, _)| &*holder.namespace).collect();
        names.push(&held.namespace);
        names.sort_unstable();
        names.dedup();
        let (policies, namespaces, objects) = tokio::join!(
            limited(self.cluster.all_of(&POLICIES)),
            join_all(names.iter().map(|name| limited(self.reach(name)))),
            join_all(holders.iter().map(|(holder, _)| limited(self.objects_of(holder)))),
        );
        let failures = namespaces.iter().filter_map(|read| read.as_ref().err());
        let failure = failures.chain(policies.as_ref().err()).next().cloned();
        let policies: Vec<Value> = policies.unwrap_or_default();
        let labels_of = |name: &str| {
            let read = namespaces.get(names.binary_search(&name).ok()?)?;
            read.clone().unwrap_or_else(|_| Some(Labels::new()))
        };
        let sighting = |((holder, is_recorded), objects): (&(Holder, bool), Result<Vec<Meta>>)| {
            let (own, holders) = (labels_of(&held.namespace)?, labels_of(&holder.namespace)?);
            let hold_for =
                Policies::select(&policies, if holder.namespace.is_empty() { &own } else { &holders }).hold_for();
            // An Orderly that has lost its rights holds nothing.
            let objects =
                if objects.as_ref().is_err_and(Error::is_forbidden) { Some(Vec::new()) } else { objects.ok() };
            Some(Sighting { holder: holder.clone(), is_recorded: *is_recorded, objects, hold_for })
        };
        Look { sightings: holders.iter().zip(objects).filter_map(sighting).collect(), failure }
    }

    /// The namespace's labels, or None if nothing is held there. An empty name stands for the cluster scope.
    pub async fn reach(&self, name: &str) -> Result<Option<Labels>> {
        if !text::is_namespace_name(name) {
            return Ok(name.is_empty().then(Labels::new));
        }
        let namespace = self.cluster.meta(NAMESPACES.named(name)).await?;
        let namespace = namespace.filter(|namespace| needs::is_in_reach(namespace, self.mode, self.own_namespace));
        Ok(namespace.map(|namespace| namespace.labels))
    }

    async fn objects_of(&self, holder: &Holder) -> Result<Vec<Meta>> {
        let resource = self.mapper.resolve(&TypeRef::new(&holder.api_version, &holder.kind)).ok();
        let fits = |resource: &&Arc<Resource>| {
            needs::can_be_holder(&resource.kind) && resource.namespaced != holder.namespace.is_empty()
        };
        let Some(resource) = resource.filter(fits) else { return Ok(Vec::new()) };
        let read = if holder.name.is_empty() {
            self.cluster.metas(resource, &Scope::within(&holder.namespace)).await
        } else if text::is_object_name(&holder.name) {
            self.cluster.meta(resource.at(&holder.namespace, &holder.name)).await.map(Vec::from_iter)
        } else {
            Ok(Vec::new())
        };
        self.cluster.or_not_installed(resource, read).await
    }

    /// The metadata of the newest record of the release that installed the object.
    pub async fn release_record(&self, held: &Meta) -> Result<Option<Meta>> {
        let Some(release) = Release::of(held) else { return Ok(None) };
        Ok(newest_record(self.cluster, &release).await?.map(|record| record.meta))
    }
}

async fn limited<T>(read: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::time::timeout(READ_LIMIT, read).await.unwrap_or(Err(Error::TimedOut))
}

/// Stores a record with its label, or removes both. It fails with a conflict if the object has changed.
pub async fn store(cluster: &Cluster, resource: &Resource, object: &Meta, record: Option<&Record>) -> Result<()> {
    write(cluster, resource, object, record::patch(record)).await
}

/// `kubectl apply` sends nothing for an object that is as it was last applied, and so could not call off its DELETE.
pub async fn forget_last_apply(cluster: &Cluster, Item { resource, meta, .. }: &Item) -> Result<()> {
    match write(cluster, resource, meta, json!({"metadata": {"annotations": {keys::LAST_APPLIED: null}}})).await {
        // This says nothing of the DELETE, which is still to be carried out.
        Err(error) if error.is_refusal() && !error.is_stale_write() => Ok(()),
        written => written,
    }
}

/// Orderly's own write, which must not call off a held DELETE.
async fn write(cluster: &Cluster, resource: &Resource, object: &Meta, patch: Value) -> Result<()> {
    let at = resource.at(&object.namespace, &object.name);
    let stored = cluster.merged_metadata(at, &object.resource_version, patch).await?;
    let carry_over = async |_| {
        let asked = cluster.held_deletion_of(&object.uid).await?;
        let Some(asked) =
            asked.filter(|it| it.spec.resource_version == object.resource_version && !it.spec.conditional)
        else {
            return Ok(());
        };
        let patch = json!({"spec": {"resourceVersion": stored.resource_version}});
        cluster
            .merge_metadata(HELD_DELETIONS.named(&object.uid), &Meta::from(asked.metadata).resource_version, patch)
            .await
    };
    if record::is_labelled(object) { retry_on_conflict(carry_over).await } else { Ok(()) }
}

/// The object of a held DELETE, unless it has gone or is going.
pub async fn object_of(cluster: &Cluster, asked: &HeldDeletionSpec) -> Result<Option<Item>> {
    let Some(resource) = resource_of(&asked.object.group_kind()) else {
        return Ok(None);
    };
    let live = cluster.meta(resource.at(&asked.namespace, &asked.object.name)).await?;
    let live = live.filter(|live| live.uid == asked.object.uid && !live.is_deleting());
    Ok(live.map(|live| Item::new(resource.clone(), live, Value::Null)))
}

/// Deletes the record, unless the client has asked again since it was read.
pub async fn forget(cluster: &Cluster, asked: HeldDeletion) -> Result<()> {
    let meta = Meta::from(asked.metadata);
    cluster.delete(Deletion::of(&HELD_DELETIONS, &meta, None).if_version(Some(&meta.resource_version))).await
}

/// Says in the log and in an Event what became of a held DELETE.
pub async fn report_end(cluster: &Cluster, asked: &HeldDeletionSpec, item: &Item, outcome: &str) {
    let (by, at) = (&asked.requester.username, asked.requested_at.strftime("%FT%TZ"));
    let message = format!("The DELETE of {item} by {by} at {at} {outcome}");
    tracing::info!(namespace = item.meta.namespace, "{message}");
    let (resource, object) = (&*item.resource, &item.meta);
    let event = Event { resource, object, is_warning: false, reason: "HoldEnded", message: &message };
    if let Err(error) = cluster.publish(event).await {
        tracing::debug!(%error, namespace = item.meta.namespace, "cannot leave an Event");
    }
}

/// Carries out every held DELETE, removes the label from all other objects, and gives those objects.
pub async fn lift_all(cluster: &Cluster) -> Result<Vec<Item>> {
    let (mut lifted, mapper) = (Vec::new(), RestMapper::default());
    for asked in cluster.all_of(&HELD_DELETIONS).await?.iter().filter_map(view::<Option<HeldDeletion>>) {
        if let Some(item) = object_of(cluster, &asked.spec).await? {
            let release = Holds::for_commands(cluster, &mapper).release_record(&item.meta).await?;
            if verdict::fate(&asked.spec, &item.meta, &[], release.as_ref(), Timestamp::MAX) == Fate::CarryOut {
                let requester =
                    Requester::new(cluster, &asked.spec.requester, asked.spec.propagation_policy, true).await?;
                // The object then stays, as after any DELETE that fails.
                requester
                    .delete_as_asked(&item)
                    .await
                    .or_else(|error| if error.is_refusal() { Ok(()) } else { Err(error) })?;
            }
        }
        forget(cluster, asked).await?;
    }
    for resource in kinds() {
        for object in cluster.metas(resource, &labelled("")).await? {
            retry_on_conflict(async |_| match cluster.meta(resource.at(&object.namespace, &object.name)).await? {
                Some(live) => store(cluster, resource, &live, None).await,
                None => Ok(()),
            })
            .await?;
            lifted.push(Item::new(resource.clone(), object, Value::Null));
        }
    }
    Ok(lifted)
}
