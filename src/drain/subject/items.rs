//! Reads objects, and keeps of each only what a drain needs.

use crate::api::{Item, Meta, Resource, Unlisted};
use crate::drain::Reader;
use crate::inventory::Read;
use crate::relations::kinds::{is_crd, is_namespace, is_workload};
use crate::relations::{Policies, transform};

pub fn is_read_for_widening(resource: &Resource) -> bool {
    resource.is_custom() || is_workload(&resource.kind) || resource.kind.is("", "Service")
}

/// Gives the objects that are wanted, in no order. A read that fails is added to `failures`.
pub async fn read_items(
    reader: &Reader,
    reads: Vec<Read>,
    policies: &Policies,
    is_wanted: impl Fn(&Read, &Meta) -> bool + Sync,
    failures: &mut Vec<Unlisted>,
) -> Vec<Item> {
    let mut items = Vec::new();
    let keep = |read: &Read, meta: Meta, body| {
        if is_wanted(read, &meta) {
            // These say which webhooks see its DELETE, and whether a Namespace is covered or draining.
            let labels =
                (is_namespace(&read.resource.kind) || is_crd(&read.resource.kind)).then(|| meta.labels.clone());
            let whole = read.is_whole.then(|| transform::whole(&read.resource, body, policies)).flatten();
            let mut item = whole.unwrap_or_else(|| transform::metadata(&read.resource, meta));
            item.meta.labels.extend(labels.into_iter().flatten());
            items.push(item);
        }
    };
    failures.extend(reader.cluster.read_many(reads, keep).await);
    items
}
