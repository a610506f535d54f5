//! Follows a cleanup's needs from object to object.

use std::collections::HashSet;
use std::sync::Arc;

use futures::future::{BoxFuture, join_all, ready};
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use parking_lot::Mutex;
use serde_json::Value;

use super::finder::Finder;
use super::labeller::{self, Labeller};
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

const CONCURRENT_NEEDS: usize = 16;

#[derive(Default)]
struct Found {
    needs: Vec<Need>,
    /// It is to be labelled.
    item: Option<Item>,
}

pub async fn label_all(labeller: &Labeller, holder: &Value) -> Result<()> {
    run(labeller, holder, |item| label(labeller, item).boxed()).await
}

/// The UIDs of what `label_all` would label.
pub async fn find_all(labeller: &Labeller, holder: &Value) -> Result<HashSet<String>> {
    let all = Mutex::new(HashSet::new());
    let note = |item: Item| {
        all.lock().insert(item.meta.uid);
        ready(Ok(())).boxed()
    };
    run(labeller, holder, note).await?;
    Ok(all.into_inner())
}

/// The needs are followed side by side, and none waits for a label. So a slow list or a refused write costs only its own.
async fn run<'a>(labeller: &Labeller, holder: &Value, found: impl Fn(Item) -> BoxFuture<'a, Result<()>>) -> Result<()> {
    let Labeller { needs, .. } = labeller;
    let Some(labels) = labeller.reach(&needs.holder.namespace).await? else { return Ok(()) };
    let finder = &Finder::new(labeller, holder, labels);
    // An operator that deletes an object also deletes what its cleanup is done with, and may wait for that.
    let (is_operator, by_policy) =
        tokio::join!(finder.is_requester_the_operator(), finder.by_policy(&needs.place, holder));
    if is_operator {
        return Ok(());
    }

    let (mut walk, mut running) =
        (Walk::new(&needs.place, [needs.all.clone(), by_policy].concat()), FuturesUnordered::new());
    let (mut finalized, mut result) = (Vec::new(), Ok(()));
    loop {
        while running.len() < CONCURRENT_NEEDS
            && let Some((number, need)) = walk.take()
        {
            running.push(follow(finder, need).map(move |found| (number, found)).boxed());
        }
        match running.next().await {
            Some((number, Ok(Found { needs, item }))) => {
                walk.add(number, needs);
                match item {
                    // Only the whole walk shows whether its own cleanup needs the holder.
                    Some(item) if item.resource.is_custom() && has_third_party(&item.meta) => {
                        finalized.push((number, item));
                    }
                    Some(item) => {
                        running.push(found(item).map(move |done| (number, done.map(|()| Found::default()))).boxed());
                    }
                    None => {}
                }
            }
            Some((_, Err(error))) => result = Err(error),
            None => break,
        }
    }
    finalized.retain(|(number, _)| !walk.leads_back(*number));
    let labels: Vec<_> = finalized.into_iter().map(|(_, item)| found(item)).collect();
    join_all(labels).await.into_iter().chain([result]).collect()
}

async fn follow(finder: &Finder<'_>, need: Need) -> Result<Found> {
    let objects = |places: Vec<Place>| places.into_iter().map(Need::Object).collect();
    let needs = match need {
        Need::Object(place) => return visit(finder, &place).await,
        Need::Rights(account) => objects(finder.rights(account).await?),
        Need::Services(namespace, labels) => objects(finder.services(&namespace, &labels).await?),
        Need::Secrets(namespace, labels) => objects(finder.secrets(&namespace, labels).await?),
        Need::OwnedSecrets => objects(finder.owned_secrets().await?),
        Need::Operator => finder.operator().await?,
    };
    Ok(Found { needs, item: None })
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
        needs.extend(needs::of_pods(namespace, &transform::pods(kind, &body)));
    } else if *kind == SERVICE_ACCOUNTS.kind {
        needs.push(Need::Rights(Account { namespace: namespace.clone(), name: name.clone() }));
    }
    // The holder's own namespace is drained.
    if !namespace.is_empty() && *namespace != holder.namespace && !keys::is_permanent(namespace) {
        needs.push(Need::Object(Place::new(&NAMESPACES.kind, "", namespace)));
    }

    // Some operators copy an object's labels to the Pods that they make for it, which restarts those.
    let has_pods = resource.is_custom() && (needs::describes_pods(&body) || finder.owns_workloads(&meta).await?);
    Ok(Found { needs, item: (!has_pods).then(|| Item::new(resource, meta, Value::Null)) })
}

async fn label(labeller: &Labeller, item: Item) -> Result<()> {
    if labeller.may_delete(&item).await? {
        labeller::label(&labeller.context, &item, std::slice::from_ref(&labeller.needs.holder)).await?;
    }
    Ok(())
}
