//! Reads the namespace that a command names, or says why it cannot be used.

use anyhow::Context;

use crate::api::{Item, Teardown};
use crate::drain::inventory::read_namespace;
use crate::k8s::Cluster;

pub async fn namespace(cluster: &Cluster, name: &str) -> anyhow::Result<Item> {
    read_namespace(cluster, name).await?.with_context(|| format!("namespace {name} was not found"))
}

/// The namespace and its Teardown. Fails if either does not exist.
pub async fn teardown(cluster: &Cluster, name: &str) -> anyhow::Result<(Item, Teardown)> {
    let namespace = namespace(cluster, name).await?;
    let teardown = cluster.teardown_of(&namespace.meta).await?.with_context(|| {
        if namespace.meta.is_deleting() {
            format!(
                "namespace {name} is Terminating but has no Teardown. A running Orderly makes one after blockedAfter (2m), unless the namespace is exempt. \
                 To abandon single objects with your own rights, see: orderly status {name}"
            )
        } else {
            format!("namespace {name} is not being deleted")
        }
    })?;
    Ok((namespace, teardown))
}
