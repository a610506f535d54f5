//! The DELETE that the collector and the last check send.

use crate::api::{Meta, Propagation, Resource};
use crate::k8s::kinds::NAMESPACES;
use crate::k8s::{Cluster, Deletion, Result};

/// Deletes this very version of the object. False if its deletion had begun already.
pub async fn delete(cluster: &Cluster, resource: &Resource, object: &Meta) -> Result<bool> {
    let is_namespace = resource.kind == NAMESPACES.kind;
    if is_namespace && cluster.is_going(resource, object).await? {
        return Ok(false);
    }
    let deletion =
        Deletion::of(resource, object, Propagation::asked_by(object)).if_version(Some(&object.resource_version));
    match cluster.delete(deletion).await {
        // The DELETE of a Namespace is refused even when it starts a drain.
        Err(_) if is_namespace && cluster.is_going(resource, object).await? => Ok(true),
        deleted => deleted.map(|()| true),
    }
}
