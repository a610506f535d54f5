//! Gathers evidence of why objects do not go. Nothing here changes anything.

use futures::{FutureExt, StreamExt, stream};

use super::decide::Evidence;
use super::decide::reasons::last_warnings;
use crate::api::Item;
use crate::k8s::kinds::EVENTS;
use crate::k8s::{Cluster, Deletion, Error, Scope};

const CONCURRENT_PROBES: usize = 8;

/// What cannot be read is left out: the report is then only less precise.
pub async fn evidence(cluster: &Cluster, namespace: &str, suspects: &[&Item]) -> Evidence {
    let scope = Scope::within(namespace).with_fields("type=Warning");
    let (events, aggregated) = tokio::join!(cluster.list(&EVENTS, &scope), cluster.aggregated_apis());
    let allows_dry_run = |item: &&&Item| match &aggregated {
        Ok(aggregated) => item.allows_dry_run(aggregated),
        Err(_) => !item.resource.is_custom() && !item.is_in_use(),
    };
    let probes: Vec<_> = suspects.iter().filter(allows_dry_run).map(|item| probe(cluster, item).boxed()).collect();
    let probes = stream::iter(probes).buffer_unordered(CONCURRENT_PROBES).collect::<Vec<_>>().await;
    Evidence {
        lacks_events: events.is_err(),
        warnings: last_warnings(events.unwrap_or_default()),
        probes: probes.into_iter().flatten().collect(),
    }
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
