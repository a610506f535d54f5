//! The search of custom resources, volumes and other namespaces for an object's name.
//!
//! It lists every such kind across the cluster, so one search serves all the namespaces that wait for it.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use serde_json::Value;

use super::{Found, LookupBatch, OwnerLookup};
use crate::api::{Meta, Resource, Unlisted};
use crate::inventory::{Discovery, Listed, Listing, Read, Scope};
use crate::k8s::kinds::CRDS;
use crate::k8s::{Cluster, Error};
use crate::ownership::decide::{self, OwnerState, Target};
use crate::relations::usage::User;
use crate::relations::usage::{self, Mention};
use crate::util::{hash, text};

#[derive(Default)]
pub struct Mentions {
    /// Those for which the search was made.
    namespaces: HashSet<String>,
    /// By the hash of a `Mention`'s fields. A collision only keeps an object.
    users: HashMap<u64, Vec<Arc<(Target, User)>>>,
    /// Why some kind was left out.
    forbidden: Option<Error>,
}

impl OwnerLookup {
    async fn search(&self, namespace: &str) -> Listed<Mentions> {
        let unsearched = &self.shared.unsearched;
        // A search whose caller hangs up takes its namespaces with it.
        loop {
            unsearched.lock().insert(namespace.to_owned());
            let read = async {
                let namespaces = std::mem::take(&mut *unsearched.lock());
                search(&self.cluster, &self.discovery, namespaces).await
            };
            let searched = self.shared.search.read((), Box::pin(read)).await?;
            if searched.found.namespaces.contains(namespace) {
                return Ok(searched);
            }
        }
    }
}

impl LookupBatch<'_> {
    /// `leaving` is as for `in_use`.
    pub(super) async fn mentioned(&self, object: &Target, leaving: Option<&str>, may_skip: bool) -> Found<OwnerState> {
        let failed = |why: &Error| OwnerState::unknown(&format_args!("custom resources could not be searched: {why}"));
        let search = self.owners.search(&object.namespace);
        let searched =
            self.memos.search.once(object.namespace.clone(), search).await.map_err(|error| failed(&error))?;
        let places = [Some(&*object.namespace), None].into_iter();
        let keys =
            places.flat_map(|place| [Some(&*object.kind.kind), None].map(|kind| hash((&*object.name, place, kind))));
        let users: Vec<_> = keys.filter_map(|key| searched.found.users.get(&key)).flatten().collect();
        for (id, user) in users.into_iter().map(|found| &**found).filter(|(id, _)| id != object) {
            if match leaving {
                Some(leaving) => self.outlasts(user, leaving).await,
                None => true,
            } {
                let is_near = ["", &object.namespace].contains(&&*id.namespace);
                let what = if is_near { user.what.clone() } else { format!("{} in {}", user.what, id.namespace) };
                let found = decide::Found {
                    what: text::printable(&what),
                    searched: Some(Box::new(id.clone())),
                    ..decide::Found::default()
                };
                return Ok(OwnerState::Present(found));
            }
        }
        Ok(searched.found.forbidden.as_ref().filter(|_| !may_skip).map_or(OwnerState::Absent, failed))
    }
}

async fn search(cluster: &Cluster, discovery: &Discovery, namespaces: HashSet<String>) -> Listed<Mentions> {
    let mapper = discovery.fresh().await?;
    // A dead aggregated API, such as a metrics adapter, holds no custom resources. A group of CRDs does.
    if !mapper.stale.is_empty() {
        let crds = cluster.metas(&CRDS, &Scope::all()).await?;
        let has_crds = |group: &str| crds.iter().any(|crd| crd.name.split_once('.').is_some_and(|(_, of)| of == group));
        if let Some((group, _)) = mapper.stale.iter().find(|(group, _)| has_crds(group)) {
            return Err(Error::Unreadable(format!("discovery of {group} is stale")));
        }
    }
    let (mut found, mut listed) = (Mentions { namespaces, ..Mentions::default() }, 0);
    let searched = mapper.content().filter(|resource| usage::is_searched(resource));
    let reads: Vec<Read> = searched.map(|resource| Read::whole(resource, Scope::all())).collect();
    let kinds = reads.len();
    let note = |read: &Read, _, object| {
        found.note(&read.resource, &object);
        listed += 1;
    };
    for Unlisted { error, .. } in cluster.read_many(reads, note).await {
        if !error.is_forbidden() {
            return Err(error);
        }
        found.forbidden = Some(error);
    }
    Ok(Listing::new(found, kinds, listed))
}

impl Mentions {
    fn note(&mut self, resource: &Resource, object: &Value) {
        let mut user = None;
        for Mention { name, namespace, kind } in usage::mentions(resource, object) {
            if namespace.is_none_or(|namespace| self.namespaces.contains(namespace)) {
                let user = user.get_or_insert_with(|| {
                    let id = Target::new(&resource.kind, &Meta::of(object).unwrap_or_default());
                    Arc::new((id, User::new(&resource.kind, object)))
                });
                self.users.entry(hash((name, namespace, kind))).or_default().push(user.clone());
            }
        }
    }
}
