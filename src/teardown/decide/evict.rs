//! Some finalizers wait for Pods to go. After long enough with no progress, the workloads are deleted.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::inventory::is_workload;
use super::{Inventory, OwnerGraph, Plan, Policies};
use crate::api::builtin::spec_of;
use crate::api::{Item, Resource, Teardown, TeardownStatus};
use crate::util::duration;
use crate::util::field_path::each_field;

pub fn is_due(status: &TeardownStatus, policies: &Policies, now: Timestamp) -> bool {
    let last = status.last_progress_at.max(status.evicted_at);
    status.released_at.is_none() && last.is_some_and(|last| duration::between(last, now) >= policies.evict_after())
}

/// Top-level workloads with their ServiceAccounts. Those newer than the drain are spared: cleanup may need them.
pub fn candidates<'a>(teardown: &Teardown, inventory: &'a Inventory) -> Vec<(&'a Item, String)> {
    let began = teardown.metadata.creation_timestamp.as_ref().map(|time| time.0);
    let family = OwnerGraph::new(&inventory.items);
    let is_candidate = |(index, item): &(usize, &Item)| {
        is_workload(item.kind())
            && !item.meta.is_deleting()
            && !item.body.is_null()
            && item.meta.creation_timestamp.zip(began).is_some_and(|(created, began)| created < began)
            && !family.ancestors(*index).iter().any(|owner| is_workload(inventory.items[*owner].kind()))
    };
    inventory.items.iter().enumerate().filter(is_candidate).map(|(_, item)| (item, service_account(item))).collect()
}

fn service_account(workload: &Item) -> String {
    let mut name = "default";
    each_field(spec_of(&workload.body), &mut |key, value| {
        name = value.as_str().filter(|value| key == "serviceAccountName" && !value.is_empty()).unwrap_or(name);
    });
    name.to_owned()
}

/// A workload that may update one of these is probably its operator. That covers the operators of later stages too.
pub fn kinds_needing_operators<'a>(plan: &Plan<'a>) -> Vec<&'a Resource> {
    let owned = plan.planned.iter().flat_map(|place| plan.owned_by(place));
    let children = owned.filter(|child| child.resource.is_custom() && !child.meta.finalizers.is_empty());
    let targets =
        plan.planned.iter().filter(|place| place.stage == 0 || place.item.resource.is_custom()).map(|place| place.item);
    let mut seen = BTreeSet::new();
    targets.chain(children).map(|item| &*item.resource).filter(|resource| seen.insert(&resource.kind)).collect()
}
