//! The live reads and the writes behind holds, for the webhook, the controller and the commands.

use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use jiff::Timestamp;
use serde_json::Value;

use super::decide::held::{Hold, Holder, Record, Sighting, needs, record, verdict};
use super::decide::uninstall::helm::Release;
use super::decide::{Policies, TeardownMode};
use super::uninstall::helm::newest_record;
use crate::api::{Item, Labels, Meta, Resource, RestMapper, TypeRef, User, keys};
use crate::k8s::kinds::{
    CLUSTER_ROLE_BINDINGS, CLUSTER_ROLES, NAMESPACES, POLICIES, ROLE_BINDINGS, ROLES, SECRETS, SERVICE_ACCOUNTS,
};
use crate::k8s::write::retry_on_conflict;
use crate::k8s::{Cluster, Error, Result, Scope};
use crate::util::text;

/// A conversion webhook can hang a read, and the garbage collector's worker waits for the answer.
const READ_LIMIT: Duration = Duration::from_secs(2);

/// The kinds that can be held.
pub fn kinds() -> [&'static Arc<Resource>; 6] {
    [&SECRETS, &SERVICE_ACCOUNTS, &ROLES, &ROLE_BINDINGS, &CLUSTER_ROLES, &CLUSTER_ROLE_BINDINGS]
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
}

/// What a look at an object's holders found.
pub struct Look {
    pub sightings: Vec<Sighting>,
    /// Why the policies or a namespace could not be read. The defaults then stand in for them.
    pub failure: Option<Error>,
}

impl<'a> Holds<'a> {
    /// A command does not know the server's mode, but the server labels nothing outside its reach.
    pub fn for_commands(cluster: &'a Cluster, mapper: &'a RestMapper) -> Self {
        Self { cluster, mapper, mode: TeardownMode::All, own_namespace: keys::DEFAULT_NAMESPACE }
    }

    /// The hold that this user's DELETE of the object meets.
    pub async fn hold_on(&self, held: &Meta, user: &User) -> Option<Hold> {
        if !record::is_labelled(held) || !needs::can_be_held(held) {
            return None;
        }
        let now = Timestamp::now();
        let (look, status) = tokio::join!(self.look(held), limited(self.release_status(held)));
        verdict::hold(held, user, &look.sightings, status.ok().flatten().as_deref(), now)
    }

    /// Leaves out every holder that is gone, or in a namespace where nothing is held.
    pub async fn look(&self, held: &Meta) -> Look {
        let recorded = Record::of(held).holders;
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

    /// From the labels of the release's newest record. The record itself is not read.
    async fn release_status(&self, held: &Meta) -> Result<Option<String>> {
        let Some(release) = Release::of(held) else { return Ok(None) };
        let record = newest_record(self.cluster, &release).await?;
        Ok(record.and_then(|record| record.meta.label("status").map(str::to_owned)))
    }
}

async fn limited<T>(read: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::time::timeout(READ_LIMIT, read).await.unwrap_or(Err(Error::TimedOut))
}

/// Stores a record with its label, or removes both. It fails with a conflict if the object has changed.
pub async fn store(cluster: &Cluster, resource: &Resource, object: &Meta, record: Option<&Record>) -> Result<()> {
    let at = resource.at(&object.namespace, &object.name);
    cluster.merge_metadata(at, &object.resource_version, record::patch(record)).await
}

/// Removes the label from every object, and gives those objects.
pub async fn lift_all(cluster: &Cluster) -> Result<Vec<Item>> {
    let mut lifted = Vec::new();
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
