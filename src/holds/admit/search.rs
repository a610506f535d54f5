//! Follows a cleanup's needs from object to object, and has each of them labelled.

use std::sync::Arc;

use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use serde_json::Value;

use super::finder::{Finder, crd_of};
use super::labeller::Labeller;
use crate::api::{Item, Meta, keys};
use crate::holds::decide::needs::{self, Need};
use crate::holds::decide::walk::Walk;
use crate::k8s::Result;
use crate::k8s::kinds::{NAMESPACES, SERVICE_ACCOUNTS};
use crate::relations::finalizers::has_third_party;
use crate::relations::kinds::is_workload;
use crate::relations::names::objects::Place;
use crate::relations::rbac::Account;
use crate::relations::transform;

const CONCURRENT_NEEDS: usize = 8;

#[derive(Default)]
struct Found {
    needs: Vec<Need>,
    /// An object with a cleanup of its own, which may in turn need the holder.
    finalized: Option<Item>,
}

/// The needs are followed side by side, so that a slow list or a refused write costs only its own.
pub async fn run(labeller: &Labeller, holder: &Value) -> Result<()> {
    let Labeller { needs, .. } = labeller;
    let Some(labels) = labeller.reach(&needs.holder.namespace).await? else { return Ok(()) };
    let finder = &Finder::new(labeller, holder, labels);
    // An operator that deletes an object also deletes what its cleanup is done with, and may wait for that.
    if finder.is_requester_the_operator().await {
        return Ok(());
    }
    let first = [needs.all.clone(), finder.by_policy(&needs.place, holder).await].concat();

    let (mut walk, mut running) = (Walk::new(&needs.place, first), FuturesUnordered::new());
    let (mut finalized, mut result) = (Vec::new(), Ok(()));
    loop {
        while running.len() < CONCURRENT_NEEDS
            && let Some((number, need)) = walk.take()
        {
            running.push(follow(finder, need).map(move |found| (number, found)).boxed());
        }
        match running.next().await {
            Some((number, Ok(found))) => {
                walk.add(number, found.needs);
                finalized.extend(found.finalized.map(|item| (number, item)));
            }
            Some((_, Err(error))) => result = Err(error),
            None => break,
        }
    }
    for (_, item) in finalized.iter().filter(|(number, _)| !walk.leads_back(*number)) {
        result = result.and(label(labeller, item).await);
    }
    result
}

async fn follow(finder: &Finder<'_>, need: Need) -> Result<Found> {
    let places = match need {
        Need::Object(place) => return visit(finder, &place).await,
        Need::Rights(account) => finder.rights(account).await?,
        Need::Services(namespace, labels) => finder.services(&namespace, &labels).await?,
        Need::Secrets(namespace, labels) => finder.secrets(&namespace, labels).await?,
        Need::OwnedSecrets => finder.owned_secrets().await?,
        Need::Operator => finder.operator().await?,
    };
    Ok(Found { needs: places.into_iter().map(Need::Object).collect(), finalized: None })
}

async fn visit(finder: &Finder<'_>, place: &Place) -> Result<Found> {
    let (Place { kind, namespace, name }, labeller) = (place, finder.labeller);
    let (cluster, holder) = (&labeller.context.background.cluster, &labeller.needs.holder);
    let Ok(resource) = finder.mapper.preferred(kind).map(Arc::clone) else { return Ok(Found::default()) };
    if labeller.reach(namespace).await?.is_none() {
        return Ok(Found::default());
    }
    let at = resource.at(namespace, name);
    let (meta, body) = if resource.is_custom() || is_workload(kind) {
        let body: Value = cluster.get(at).await?.unwrap_or_default();
        (Meta::of(&body), body)
    } else {
        (cluster.meta(at).await?, Value::Null)
    };
    let Some(meta) = meta.filter(|it| !labeller.is_member(it) && !labeller.needs.waits_for(kind, it)) else {
        return Ok(Found::default());
    };

    // A cluster-scoped store may look for its Secret beside whoever uses it.
    let home = if namespace.is_empty() { &holder.namespace } else { namespace };
    let mut needs = needs::named_by(kind, &body, home, &finder.nameable);
    needs.extend(finder.by_policy(place, &body).await);
    if is_workload(kind) {
        let pods = transform::pods(kind, &body);
        needs.push(Need::Object(Place::new(&SERVICE_ACCOUNTS.kind, namespace, &pods.service_account)));
        // An operator's webhook must answer, or its finalizer cannot be removed.
        needs.push(Need::Services(namespace.clone(), pods.labels));
    } else if *kind == SERVICE_ACCOUNTS.kind {
        needs.push(Need::Rights(Account { namespace: namespace.clone(), name: name.clone() }));
    }
    // The holder's own namespace is drained.
    if !namespace.is_empty() && *namespace != holder.namespace && !keys::is_permanent(namespace) {
        needs.push(Need::Object(Place::new(&NAMESPACES.kind, "", namespace)));
    }

    let item = Item::new(resource, meta, Value::Null);
    if item.resource.is_custom() && has_third_party(&item.meta) {
        return Ok(Found { needs, finalized: Some(item) });
    }
    // A refusal has been logged, and what the object needs is worth holding all the same.
    label(labeller, &item).await.or_else(|error| if error.is_refusal() { Ok(()) } else { Err(error) })?;
    Ok(Found { needs, finalized: None })
}

/// The controller watches a custom kind for the label only once its CRD has had it.
async fn label(labeller: &Labeller, item: &Item) -> Result<()> {
    if !labeller.may_delete(item).await? {
        return Ok(());
    }
    if item.resource.is_custom() {
        let Some(crd) = crd_of(labeller, &item.resource).await? else { return Ok(()) };
        if !labeller.label(&crd).await? {
            return Ok(());
        }
    }
    labeller.label(item).await.map(drop)
}
