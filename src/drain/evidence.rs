//! Gathers evidence of why objects do not go. Nothing here changes anything.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt, stream};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Event;
use serde_json::Value;

use super::decide::Evidence;
use super::decide::reasons::Symptoms;
use super::decide::reasons::events::{Warning, keep_latest};
use super::decide::reasons::operator::{self, OperatorHealth};
use crate::api::builtin::view;
use crate::api::{Item, Meta, Resource};
use crate::inventory::Scope;
use crate::k8s::kinds::{EVENTS, PODS, SECRETS, SERVICE_ACCOUNTS};
use crate::k8s::{Cluster, Deletion, Error, Result};
use crate::relations::finalizers::has_third_party;
use crate::relations::names::credentials::{Credential, Kind};
use crate::relations::operators::by_roles;
use crate::relations::rbac::Account;
use crate::util::duration;

/// Also the most objects that are held whole at one time.
const CONCURRENT_READS: usize = 8;
const MAX_CREDENTIALS: usize = 64;
const MAX_ACCOUNTS: usize = 32;

/// All of a cluster's roles and bindings are the largest read here, and seldom change.
const ROLES_INTERVAL: Duration = Duration::from_mins(1);

/// What cannot be read is left out: the report is then only less precise.
pub async fn evidence(cluster: &Cluster, namespace: &str, suspects: &[&Item], previous: &Evidence) -> Evidence {
    let deleting: Vec<&Item> = suspects.iter().copied().filter(|item| item.meta.is_deleting()).collect();
    let objects: HashMap<_, _> = in_batches(deleting.iter().map(|item| symptoms(cluster, item))).await;
    let (missing, warnings, probes, operators) = tokio::join!(
        missing(cluster, &objects),
        warnings(cluster, namespace, &deleting),
        probes(cluster, suspects),
        Box::pin(operators(cluster, namespace, &deleting, &previous.operators)),
    );
    let lacks_events = warnings.is_err();
    Evidence { objects, missing, warnings: warnings.unwrap_or_default(), lacks_events, probes, operators }
}

/// Not async itself: a future that holds the iterator's closure cannot be shown to be `Send`.
fn in_batches<'a, T: Send + 'a, C: Default + Extend<T> + Send + 'a>(
    reads: impl Iterator<Item = impl Future<Output = Option<T>> + Send + 'a>,
) -> BoxFuture<'a, C> {
    let reads: Vec<_> = reads.map(FutureExt::boxed).collect();
    stream::iter(reads).buffer_unordered(CONCURRENT_READS).filter_map(std::future::ready).collect().boxed()
}

async fn symptoms(cluster: &Cluster, item: &Item) -> Option<(String, Symptoms)> {
    let at = item.resource.at(&item.meta.namespace, &item.meta.name);
    let (meta, body) = if item.kind().is("", "Secret") {
        (cluster.meta(at).await.ok()??, Value::Null)
    } else {
        let body: Value = cluster.get(at).await.ok()??;
        (Meta::of(&body)?, body)
    };
    (meta.uid == item.meta.uid).then(|| (item.meta.uid.clone(), Symptoms::of(item.kind(), &meta, &body)))
}

async fn missing(cluster: &Cluster, objects: &HashMap<String, Symptoms>) -> Vec<Credential> {
    let named: BTreeSet<_> = objects.values().flat_map(|found| &found.named).map(|named| &named.credential).collect();
    in_batches(named.into_iter().take(MAX_CREDENTIALS).map(|credential| if_absent(cluster, credential))).await
}

async fn if_absent(cluster: &Cluster, credential: &Credential) -> Option<Credential> {
    let resource = match credential.kind {
        Kind::Secret => &SECRETS,
        Kind::ServiceAccount => &SERVICE_ACCOUNTS,
    };
    let found = cluster.meta(resource.at(&credential.namespace, &credential.name)).await.ok()?;
    found.is_none().then(|| credential.clone())
}

async fn warnings(cluster: &Cluster, namespace: &str, suspects: &[&Item]) -> Result<HashMap<String, Warning>> {
    let mut latest = HashMap::new();
    let keep = |event: Value| {
        let event: Event = view(&event);
        if suspects.iter().any(|item| event.involved_object.uid.as_ref() == Some(&item.meta.uid)) {
            keep_latest(&mut latest, event);
        }
    };
    cluster.each(&EVENTS, &Scope::within(namespace).with_fields("type!=Normal"), keep).await?;
    Ok(latest)
}

/// Only for custom kinds: who may update a built-in kind says nothing about whose finalizer it has.
async fn operators(
    cluster: &Cluster,
    namespace: &str,
    suspects: &[&Item],
    previous: &OperatorHealth,
) -> OperatorHealth {
    let finalized = suspects.iter().filter(|item| item.resource.is_custom() && has_third_party(&item.meta));
    let resources: BTreeSet<&Resource> = finalized.map(|item| &*item.resource).collect();
    if resources.is_empty() {
        return OperatorHealth::default();
    }
    let now = Timestamp::now();
    let is_recent = previous.read_at.is_some_and(|then| duration::between(then, now) < ROLES_INTERVAL);
    let (accounts, read_at) = if is_recent && resources.iter().all(|it| previous.accounts.contains_key(&it.kind)) {
        (previous.accounts.clone(), previous.read_at)
    } else {
        let rbac = cluster.rbac(namespace).await.ok();
        let of = |resource| by_roles(resource, namespace, rbac.as_ref()?);
        (resources.iter().map(|resource| (resource.kind.clone(), of(resource))).collect(), Some(now))
    };
    let all: BTreeSet<&Account> = accounts.values().flatten().flatten().collect();
    let idle = in_batches(all.into_iter().take(MAX_ACCOUNTS).map(|account| if_idle(cluster, account))).await;
    OperatorHealth { accounts, read_at, idle }
}

async fn if_idle(cluster: &Cluster, account: &Account) -> Option<(Account, Option<String>)> {
    let fields = format!("spec.serviceAccountName={},status.phase!=Succeeded", account.name);
    let (scope, mut troubles) = (Scope::within(&account.namespace).with_fields(fields), Vec::new());
    cluster.each(&PODS, &scope, |pod| troubles.push(operator::trouble(&pod))).await.ok()?;
    operator::idle(account.clone(), troubles)
}

async fn probes(cluster: &Cluster, suspects: &[&Item]) -> HashMap<String, String> {
    let aggregated = cluster.aggregated_apis().await;
    let allows_dry_run = |item: &&&Item| match &aggregated {
        Ok(aggregated) => item.allows_dry_run(aggregated),
        Err(_) => !item.resource.is_custom() && !item.is_in_use(),
    };
    in_batches(suspects.iter().filter(allows_dry_run).map(|item| probe(cluster, item))).await
}

/// A dry run of the write that the object is waiting for shows a dead or refusing webhook by name.
async fn probe(cluster: &Cluster, item: &Item) -> Option<(String, String)> {
    let (result, what) = if item.meta.is_deleting() {
        let at = item.resource.at(&item.meta.namespace, &item.meta.name);
        (cluster.probe_update(at).await, "its finalizers cannot be removed, because updates fail")
    } else if item.resource.namespaced {
        (cluster.delete(Deletion::of(&item.resource, &item.meta, None).dry_run()).await, "it cannot be deleted")
    } else {
        return None;
    };
    let error = result.err().filter(Error::is_from_admission)?;
    Some((item.meta.uid.clone(), format!("{what}: {error}")))
}
