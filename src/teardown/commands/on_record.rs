//! Abandons one object through its namespace's Teardown, which would otherwise count the cleanup as done.

use std::time::Duration;

use anyhow::{Context, anyhow};
use serde_json::json;

use super::action::add_abandon;
use crate::api::{Abandon, Item, Meta, Teardown, keys};
use crate::k8s::kinds::NAMESPACES;
use crate::k8s::write::retry_on_conflict;
use crate::k8s::{Cluster, Error, Result};
use crate::teardown::decide::abandon::AbandonRequest;

/// A waiting drain reads its objects again every 5 s, and a new leader needs 15 s to take over.
const TIMEOUT: Duration = Duration::from_secs(45);
const POLL: Duration = Duration::from_millis(200);

/// The Teardown's name, once Orderly has recorded the object and removed the finalizers.
/// None if no record is kept, and the caller must remove them.
pub async fn abandon_on_record(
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
    let recorded = async {
        request(cluster, item, teardown.as_ref(), entry).await?;
        let waiting = tokio::time::timeout(TIMEOUT, wait_for_removal(cluster, item, finalizers));
        anyhow::Ok(waiting.await.map_err(|_| anyhow!("Orderly has not acted on the request yet; is it running?"))??)
    };
    match recorded.await {
        Ok(()) => Ok(Some(Teardown::name_for(&namespace))),
        // A Terminating namespace must be able to finish without Orderly.
        Err(error) if namespace.is_deleting() => {
            eprintln!("warning: the Teardown of namespace {name} will not show this: {error:#}");
            Ok(None)
        }
        Err(error) => Err(error).context(format!("namespace {name} is being drained, so this must go on its record")),
    }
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
    while cluster.meta(at).await?.is_some_and(is_held) {
        tokio::time::sleep(POLL).await;
    }
    Ok(())
}
