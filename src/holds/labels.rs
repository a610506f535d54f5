//! The label and the annotation on an object that a cleanup needs.

use std::sync::Arc;

use serde_json::{Value, json};

use super::decide::{Record, record};
use crate::api::{GroupKind, Item, Meta, Resource, keys};
use crate::inventory::Scope;
use crate::k8s::kinds::{
    CLUSTER_ROLE_BINDINGS, CLUSTER_ROLES, HELD_DELETIONS, ROLE_BINDINGS, ROLES, SECRETS, SERVICE_ACCOUNTS,
};
use crate::k8s::write::retry_on_conflict;
use crate::k8s::{Cluster, Result};

/// The kinds that can be held.
pub fn kinds() -> [&'static Arc<Resource>; 6] {
    [&SECRETS, &SERVICE_ACCOUNTS, &ROLES, &ROLE_BINDINGS, &CLUSTER_ROLES, &CLUSTER_ROLE_BINDINGS]
}

pub fn resource_of(kind: &GroupKind) -> Option<&'static Arc<Resource>> {
    kinds().into_iter().find(|resource| resource.kind == *kind)
}

/// The labelled objects of a namespace, or with an empty name of all.
pub fn labelled(namespace: &str) -> Scope {
    Scope::within(namespace).labelled(format!("{}=true", keys::HELD))
}

/// Stores a record with its label, or removes both. It fails with a conflict if the object has changed.
pub async fn store(cluster: &Cluster, resource: &Resource, object: &Meta, record: Option<&Record>) -> Result<()> {
    write(cluster, resource, object, record::patch(record)).await
}

/// `kubectl apply` sends nothing for an object that is as it was last applied, and so could not call off its DELETE.
pub async fn forget_last_apply(cluster: &Cluster, Item { resource, meta, .. }: &Item) -> Result<()> {
    match write(cluster, resource, meta, json!({"metadata": {"annotations": {keys::LAST_APPLIED: null}}})).await {
        // This says nothing of the DELETE, which is still to be carried out.
        Err(error) if error.is_refusal() && !error.is_stale_write() => Ok(()),
        written => written,
    }
}

/// Orderly's own write, which must not call off a held DELETE.
async fn write(cluster: &Cluster, resource: &Resource, object: &Meta, patch: Value) -> Result<()> {
    let at = resource.at(&object.namespace, &object.name);
    let stored = cluster.merged_metadata(at, &object.resource_version, patch).await?;
    let carry_over = async |_| {
        let asked = cluster.held_deletion_of(&object.uid).await?;
        let Some(asked) =
            asked.filter(|it| it.spec.resource_version == object.resource_version && !it.spec.conditional)
        else {
            return Ok(());
        };
        let patch = json!({"spec": {"resourceVersion": stored.resource_version}});
        cluster
            .merge_metadata(HELD_DELETIONS.named(&object.uid), &Meta::from(asked.metadata).resource_version, patch)
            .await
    };
    if record::is_labelled(object) { retry_on_conflict(carry_over).await } else { Ok(()) }
}
