//! Removes every owner reference that Orderly set. With no last check, each would delete its object unchecked.

use std::sync::Arc;

use futures::{StreamExt, stream};

use super::common::located::ObjectId;
use super::common::scan::scan;
use crate::api::{Meta, Resource, Unlisted};
use crate::inventory::Discovery;
use crate::k8s::write::retry_on_conflict;
use crate::k8s::{Cluster, Error, Result};
use crate::ownership::decide::{Edit, OwnershipAnnotations};

const CONCURRENT_WRITES: usize = 8;

/// A server that still runs may finish an adoption during the first scan, but starts none.
const MAX_SCANS: usize = 5;

/// Gives the objects that had a reference, and the kinds that could not be seen.
pub async fn remove_references(cluster: &Cluster) -> Result<(Vec<ObjectId>, Vec<Unlisted>)> {
    let (mapper, mut unlinked) = (Discovery::start(cluster).await?.cached(), Vec::new());
    for _ in 0..MAX_SCANS {
        let mut linked = Vec::new();
        let note = |resource: &Arc<Resource>, object: Meta| {
            linked.extend(is_linked(&object).then(|| (resource.clone(), object)));
        };
        let unlisted = scan(cluster, &mapper, None, note).await?;
        // A kind that is forbidden, or whose APIService is down, is reported. A failure that may pass is tried again.
        if let Some(error) = unlisted.iter().map(|kind| kind.error.clone()).find(Error::is_transient) {
            return Err(error);
        }
        if linked.is_empty() {
            unlinked.sort();
            unlinked.dedup();
            return Ok((unlinked, unlisted));
        }
        let writes = stream::iter(&linked).map(|(resource, object)| edit_scanned(cluster, resource, object, unlink));
        let results: Vec<Result<()>> = writes.buffer_unordered(CONCURRENT_WRITES).collect().await;
        results.into_iter().collect::<Result<()>>()?;
        unlinked.extend(linked.iter().map(|(resource, object)| ObjectId::new(resource, object)));
    }
    Err(Error::Impossible("something keeps putting references back; stop Orderly's server"))
}

fn is_linked(object: &Meta) -> bool {
    !object.is_deleting() && OwnershipAnnotations::of(object).attached(object).is_some()
}

fn unlink(object: &Meta) -> Option<Edit> {
    is_linked(object).then(|| Edit::forget(object))
}

/// Makes the edit that the object needs. If it has changed since the scan, it is read and judged again.
pub async fn edit_scanned(
    cluster: &Cluster,
    resource: &Resource,
    scanned: &Meta,
    edit: impl Fn(&Meta) -> Option<Edit>,
) -> Result<()> {
    retry_on_conflict(async |is_first| {
        let at = resource.at(&scanned.namespace, &scanned.name);
        let found = if is_first { Some(scanned.clone()) } else { cluster.meta(at).await? };
        let Some((edit, object)) = found.and_then(|object| Some((edit(&object)?, object))) else { return Ok(()) };
        cluster.patch(resource, &object, &edit.patch(&object)).await.map(drop)
    })
    .await
}
