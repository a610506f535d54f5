//! Reads who names what, and keeps only the names.

use std::collections::HashMap;
use std::sync::Arc;

use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use serde_json::Value;

use super::{Found, LookupBatch, OwnerLookup};
use crate::api::{GroupKind, Meta, OwnerRef, Resource, keys};
use crate::k8s::kinds::CRDS;
use crate::k8s::read::CONCURRENT_LISTS;
use crate::k8s::{Cluster, Result, Scope};
use crate::ownership::decide::mentions::{self, mentions};
use crate::ownership::decide::usage::{self, Name, User};
use crate::ownership::decide::{OwnerState, Target};

/// Pod, ReplicaSet, Deployment, and an operator's kinds above. A cycle of owners ends here.
const MAX_ANCESTORS: usize = 8;

/// The users of each name in one namespace.
pub type Usage = HashMap<Name, Vec<Arc<User>>>;

/// For each string that may be a name, one object that holds it.
pub type Mentions = HashMap<String, Arc<str>>;

/// What a watch of all users says of one object.
pub enum WatchedUser {
    Found(Resource, String),
    Nobody,
    Unknown,
}

impl LookupBatch<'_> {
    /// A watch spares it the list of a whole namespace. The user that the watch names is still read live.
    pub(super) async fn used_by(&self, object: &Target) -> Found<OwnerState> {
        match self.watched_user.map_or(WatchedUser::Unknown, |user_of| user_of(object)) {
            WatchedUser::Nobody => return Ok(OwnerState::Absent),
            WatchedUser::Found(resource, name) => {
                let user = self.owners.cluster.get::<Value>(resource.at(&object.namespace, &name)).await?;
                let names = usage::names_in(&resource.kind, &user.unwrap_or_default());
                if usage::spellings(&object.kind, &object.name).iter().any(|spelling| names.contains(spelling)) {
                    return Ok(OwnerState::present(&format!("{}/{name}", resource.kind.kind)));
                }
            }
            WatchedUser::Unknown => {}
        }
        Ok(self.users(object).await?.last().map_or(OwnerState::Absent, |user| OwnerState::present(&user.what)))
    }

    /// `leaving` is the UID of the owner that has been deleted.
    pub(super) async fn still_used(&self, object: &Target, leaving: &str) -> Found<OwnerState> {
        for user in self.users(object).await?.iter().filter(|user| !user.has_ended) {
            if !self.all_leave(&user.owners, &object.namespace, leaving, MAX_ANCESTORS).await {
                return Ok(OwnerState::present(&user.what));
            }
        }
        Ok(OwnerState::Absent)
    }

    /// Whether the garbage collector will delete an object with these owners. False if a read fails.
    fn all_leave<'s>(
        &'s self,
        owners: &'s [OwnerRef],
        namespace: &'s str,
        leaving: &'s str,
        depth: usize,
    ) -> BoxFuture<'s, bool> {
        let check = async move {
            for owner in owners.iter().filter(|owner| owner.uid != leaving) {
                let read = async { self.owners.read_exact(owner, namespace).await.map(|(_, meta)| meta) };
                let leaves = match self.ancestors.once(owner.uid.clone(), read).await {
                    Ok(found) if found.is_deleting() => !found.has_finalizer("orphan"),
                    Ok(found) => {
                        depth > 0
                            && self.all_leave(&usage::deciding_owners(&found), namespace, leaving, depth - 1).await
                    }
                    Err(answer) => answer == OwnerState::Absent,
                };
                if !leaves {
                    return false;
                }
            }
            !owners.is_empty()
        };
        check.boxed()
    }

    async fn users(&self, object: &Target) -> Result<Vec<Arc<User>>> {
        let cluster = self.owners.cluster.clone();
        let read =
            self.owners.usage.read(object.namespace.clone(), move |namespace| list_users(cluster.clone(), namespace));
        let usage = self.usage.once(object.namespace.clone(), read).await?;
        let names = usage::spellings(&object.kind, &object.name);
        Ok(names.iter().filter_map(|name| usage.get(name)).flatten().cloned().collect())
    }

    pub(super) async fn mentioned(&self, object: &Target) -> OwnerState {
        let search = self.owners.mentions(&object.kind, &object.namespace);
        match self.mentions.once((object.namespace.clone(), object.kind.clone()), search).await {
            Ok(mentions) => mentions.get(&object.name).map_or(OwnerState::Absent, |user| OwnerState::present(user)),
            Err(why) => OwnerState::unknown(&format_args!("custom resources could not be searched: {why}")),
        }
    }
}

async fn list_users(cluster: Cluster, namespace: String) -> Result<Arc<Usage>> {
    let mut usage = Usage::new();
    for resource in usage::users() {
        let note = |object: Value| {
            let user = Arc::new(User::new(&resource.kind, &object));
            for name in usage::names_in(&resource.kind, &object) {
                usage.entry(name).or_default().push(user.clone());
            }
        };
        cluster.each_object(&resource, &Scope::within(&namespace), note).await?;
    }
    Ok(Arc::new(usage))
}

impl OwnerLookup {
    async fn mentions(&self, kind: &GroupKind, namespace: &str) -> std::result::Result<Arc<Mentions>, String> {
        let mapper = self.discovery.fresh().await.map_err(|error| error.to_string())?;
        // A dead aggregated API, such as a metrics adapter, holds no custom resources. A group of CRDs does.
        if !mapper.stale.is_empty() {
            let crds = self.cluster.metas(&CRDS, &Scope::all()).await.map_err(|error| error.to_string())?;
            let has_crds =
                |group: &str| crds.iter().any(|crd| crd.name.split_once('.').is_some_and(|(_, of)| of == group));
            if let Some((group, _)) = mapper.stale.iter().find(|(group, _)| has_crds(group)) {
                return Err(format!("discovery of {group} is stale"));
            }
        }
        let searched = mapper.content().filter(|resource| {
            (resource.is_custom() && resource.kind.group != keys::GROUP) || resource.kind.is_any(&mentions::BUILT_IN)
        });
        let searches: Vec<_> = searched.map(|resource| self.mentions_in(resource, kind, namespace).boxed()).collect();
        let searches = stream::iter(searches).buffer_unordered(CONCURRENT_LISTS);
        let found: Vec<Mentions> = searches.try_collect().await.map_err(|error| error.to_string())?;
        Ok(Arc::new(found.into_iter().flatten().collect()))
    }

    async fn mentions_in(&self, resource: &Resource, kind: &GroupKind, namespace: &str) -> Result<Mentions> {
        let mut found = Mentions::new();
        let note = |object: Value| {
            let Meta { name, namespace: home, .. } = Meta::of(&object).unwrap_or_default();
            let place = if ["", namespace].contains(&&*home) { "" } else { &format!(" in {home}") };
            let user: Arc<str> = format!("{}/{name}{place}", resource.kind.kind).into();
            let names = mentions(resource, &object, kind, namespace);
            found.extend(names.into_iter().map(|name| (name.to_owned(), user.clone())));
        };
        self.cluster.each_object(resource, &Scope::all(), note).await?;
        Ok(found)
    }
}
