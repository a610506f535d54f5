//! Abandons one object through its namespace's Teardown, which would otherwise count the cleanup as done.

use std::time::Duration;

use anyhow::{Context, anyhow};
use serde_json::json;

use super::action::add_abandon;
use crate::api::{Abandon, Blocked, Item, Meta, Phase, Teardown, keys};
use crate::drain::decide::step::abandon::AbandonRequest;
use crate::inventory::{Changes, Interest};
use crate::k8s::kinds::{NAMESPACES, RELEASE_TEARDOWNS};
use crate::k8s::write::retry_on_conflict;
use crate::k8s::{Cluster, Error, Result};
use crate::relations::helm::Release;

/// A new leader needs 15 s to take over.
const TIMEOUT: Duration = Duration::from_secs(45);

/// A Teardown or a `ReleaseTeardown`, by name.
pub struct Record {
    pub name: String,
    pub release: Option<String>,
}

impl Record {
    pub fn of(teardown: &Teardown) -> Self {
        Self {
            name: teardown.name().to_owned(),
            release: teardown.spec.release.as_ref().map(|release| release.name.clone()),
        }
    }
}

/// The record, once Orderly has recorded the object and removed the finalizers.
/// None if no record is kept, and the caller must remove them.
pub async fn abandon_on_record(
    cluster: &Cluster,
    item: &Item,
    entry: Abandon,
    finalizers: &[String],
) -> anyhow::Result<Option<Record>> {
    if let Some(name) = on_namespace_record(cluster, item, entry.clone(), finalizers).await? {
        return Ok(Some(Record { name, release: None }));
    }
    let Some(teardown) = awaiting_release(cluster, item).await? else { return Ok(None) };
    let subject = teardown.spec.subject();
    let recorded = record(cluster, item, Some(&teardown), entry, finalizers).await;
    recorded.with_context(|| format!("{subject} is being drained, so this must go on its record"))?;
    Ok(Some(Record::of(&teardown)))
}

/// The record of an open drain that waits for this object, if the caller may read it.
async fn awaiting_release(cluster: &Cluster, item: &Item) -> Result<Option<Teardown>> {
    let all = match cluster.teardowns(&RELEASE_TEARDOWNS, "").await {
        Err(error) if error.is_forbidden() => Vec::new(),
        all => all?,
    };
    let awaits = |teardown: &Teardown| {
        let home = &teardown.spec.namespace.name;
        let is_it = |entry: &Blocked| {
            (&entry.kind, &entry.name) == (&item.kind().kind, &item.meta.name)
                && (item.meta.namespace.is_empty() || *entry.namespace.as_ref().unwrap_or(home) == item.meta.namespace)
        };
        Release::of(&item.meta).is_some_and(|release| release.is_of(teardown))
            || teardown.status.iter().flat_map(|status| &status.blocked_resources).any(is_it)
    };
    let is_open = |teardown: &Teardown| matches!(teardown.phase(), Phase::Draining | Phase::Blocked);
    Ok(all.into_iter().filter(is_open).find(awaits))
}

async fn on_namespace_record(
    cluster: &Cluster,
    item: &Item,
    entry: Abandon,
    finalizers: &[String],
) -> anyhow::Result<Option<String>> {
    let name = if item.resource.kind == NAMESPACES.kind { &item.meta.name } else { &item.meta.namespace };
    if name.is_empty() {
        return Ok(None);
    }
    let namespace = match cluster.meta(NAMESPACES.named(name)).await {
        Err(error) if error.is_forbidden() => {
            eprintln!(
                "warning: you may not read namespace {name}. If it is being drained, its Teardown will not show this"
            );
            None
        }
        found => found?,
    };
    let is_latched = |namespace: &Meta| namespace.labels.contains_key(keys::DRAINING);
    let Some(namespace) = namespace.filter(|found| found.is_deleting() || is_latched(found)) else { return Ok(None) };
    let teardown = match cluster.teardown_of(&namespace).await {
        Err(error) if error.is_forbidden() && is_latched(&namespace) => None,
        Err(error) if error.is_forbidden() => return Ok(None),
        Ok(Some(teardown)) if !teardown.is_cancelled() => Some(teardown),
        found => return Ok(found.map(|_| None)?),
    };
    match record(cluster, item, teardown.as_ref(), entry, finalizers).await {
        Ok(()) => Ok(Some(Teardown::name_for(&namespace))),
        // A Terminating namespace must be able to finish without Orderly.
        Err(error) if namespace.is_deleting() => {
            eprintln!("warning: the Teardown of namespace {name} will not show this: {error:#}");
            Ok(None)
        }
        Err(error) => Err(error).context(format!("namespace {name} is being drained, so this must go on its record")),
    }
}

async fn record(
    cluster: &Cluster,
    item: &Item,
    teardown: Option<&Teardown>,
    entry: Abandon,
    finalizers: &[String],
) -> anyhow::Result<()> {
    request(cluster, item, teardown, entry).await?;
    let waiting = tokio::time::timeout(TIMEOUT, wait_for_removal(cluster, item, finalizers));
    Ok(waiting.await.map_err(|_| anyhow!("Orderly has not acted on the request yet; is it running?"))??)
}

/// Prefers `spec.abandon`, where the webhook records the author. A caller who may not edit it annotates the object.
async fn request(cluster: &Cluster, item: &Item, teardown: Option<&Teardown>, entry: Abandon) -> anyhow::Result<()> {
    if let Some(teardown) = teardown {
        match add_abandon(cluster, teardown, &entry).await {
            Err(error) if error.downcast_ref().is_some_and(Error::is_forbidden) => {}
            edited => return edited.map(drop),
        }
    }
    let request = serde_json::to_string(&AbandonRequest { uid: item.meta.uid.clone(), entry })?;
    let at = item.resource.at(&item.meta.namespace, &item.meta.name);
    let annotate = async |_| {
        let Some(live) = cluster.meta(at).await? else { return Ok(()) };
        let patch = json!({"metadata": {"annotations": {keys::ABANDON_REQUEST: request}}});
        cluster.merge_metadata(at, &live.resource_version, patch).await
    };
    Ok(retry_on_conflict(annotate).await?)
}

async fn wait_for_removal(cluster: &Cluster, item: &Item, finalizers: &[String]) -> Result<()> {
    let at = item.resource.at(&item.meta.namespace, &item.meta.name);
    let is_held = |live: Meta| live.uid == item.meta.uid && finalizers.iter().any(|name| live.has_finalizer(name));
    let changes = Changes::by_namespace(cluster).of([Interest::new(&item.resource, at.namespace, at.name)]);
    while cluster.meta(at).await?.is_some_and(is_held) {
        changes.changed().await;
    }
    Ok(())
}
