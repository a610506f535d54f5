//! Reads a Helm release's records.

use std::sync::Arc;

use serde_json::Value;

use crate::api::Item;
use crate::drain::decide::uninstall::helm::{Release, revision};
use crate::inventory::Scope;
use crate::k8s::kinds::{CONFIG_MAPS, SECRETS};
use crate::k8s::{Cluster, Result};
use crate::relations::manifest::Manifest;

/// Their metadata only. Helm keeps them in Secrets, unless it is told to use ConfigMaps.
pub async fn records(cluster: &Cluster, release: &Release) -> Result<Vec<Item>> {
    for resource in [&SECRETS, &CONFIG_MAPS] {
        for namespace in &release.namespaces {
            let scope = Scope::within(namespace).labelled(format!("owner=helm,name={}", release.name));
            let found = cluster.metas(resource, &scope).await?;
            if !found.is_empty() {
                return Ok(found.into_iter().map(|meta| Item::new(Arc::clone(resource), meta, Value::Null)).collect());
            }
        }
    }
    Ok(Vec::new())
}

pub async fn newest_record(cluster: &Cluster, release: &Release) -> Result<Option<Item>> {
    Ok(records(cluster, release).await?.into_iter().max_by_key(|record| revision(&record.meta)))
}

/// A record that cannot be decoded gives `Error::Impossible`.
pub async fn manifest(cluster: &Cluster, Item { resource, meta, .. }: &Item) -> Result<Manifest> {
    Ok(cluster.helm_record(resource, meta, Manifest::decode).await?.unwrap_or_default())
}
