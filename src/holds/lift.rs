//! Ends all holds at once, when they are turned off or Orderly is uninstalled.

use jiff::Timestamp;
use serde_json::Value;

use super::decide::verdict::{self, Fate};
use super::deletions::{forget, object_of};
use super::holders::release_record;
use super::labels::{kinds, labelled, store};
use crate::api::builtin::view;
use crate::api::{HeldDeletion, Item};
use crate::drain::requester::Requester;
use crate::k8s::kinds::HELD_DELETIONS;
use crate::k8s::write::retry_on_conflict;
use crate::k8s::{Cluster, Result};

/// Carries out every held DELETE, removes the label from all other objects, and gives those objects.
pub async fn lift_all(cluster: &Cluster) -> Result<Vec<Item>> {
    let mut lifted = Vec::new();
    for asked in cluster.all_of(&HELD_DELETIONS).await?.iter().filter_map(view::<Option<HeldDeletion>>) {
        if let Some(item) = object_of(cluster, &asked.spec).await? {
            let release = release_record(cluster, &item.meta).await?.map(|record| record.meta);
            if verdict::fate(&asked.spec, &item.meta, &[], release.as_ref(), Timestamp::MAX) == Fate::CarryOut {
                let requester =
                    Requester::new(cluster, &asked.spec.requester, asked.spec.propagation_policy, true).await?;
                // The object then stays, as after any DELETE that fails.
                requester
                    .delete_as_asked(&item)
                    .await
                    .or_else(|error| if error.is_refusal() { Ok(()) } else { Err(error) })?;
            }
        }
        forget(cluster, asked).await?;
    }
    for resource in kinds() {
        for object in cluster.metas(resource, &labelled("")).await? {
            retry_on_conflict(async |_| match cluster.meta(resource.at(&object.namespace, &object.name)).await? {
                Some(live) => store(cluster, resource, &live, None).await,
                None => Ok(()),
            })
            .await?;
            lifted.push(Item::new(resource.clone(), object, Value::Null));
        }
    }
    Ok(lifted)
}
