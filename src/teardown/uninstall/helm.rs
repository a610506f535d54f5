//! Reads a Helm release's records.

use std::sync::Arc;

use serde_json::Value;
use tokio::sync::Semaphore;

use crate::api::Item;
use crate::k8s::kinds::{CONFIG_MAPS, SECRETS};
use crate::k8s::{Cluster, Error, Result, Scope};
use crate::teardown::decide::uninstall::helm::{Release, revision};
use crate::teardown::decide::uninstall::manifest::Manifest;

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
    // One at a time, since each may take 32 MiB.
    static TURN: Semaphore = Semaphore::const_new(1);
    let turn = TURN.acquire().await;
    let object = cluster.get::<Value>(resource.at(&meta.namespace, &meta.name)).await?;
    let object = object.filter(|object| object.pointer("/metadata/uid").is_some_and(|uid| *uid == *meta.uid));
    let Some(object) = object else { return Ok(Manifest::default()) };
    let is_secret = resource.kind == SECRETS.kind;
    let decode = move || {
        let _turn = turn;
        Manifest::decode(&object, is_secret).map_err(Error::Impossible)
    };
    tokio::task::spawn_blocking(decode).await.unwrap_or(Err(Error::PANICKED))
}
