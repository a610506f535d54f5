//! A reconciler's cached inventory of its namespace, and which kinds to list again.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::Semaphore;

use super::Context;
use crate::api::{GroupKind, Item, ObjectReference, Resource, Teardown};
use crate::drain::decide::{Inventory, Policies};
use crate::drain::inventory::{Lister, policies_for};
use crate::k8s::{Cluster, Result};

/// How often a waiting drain lists every kind. In between, it lists only the kinds that it waits for.
const FULL_LIST_INTERVAL: Duration = Duration::from_secs(30);
const INCOMPLETE_LIST_INTERVAL: Duration = Duration::from_secs(5);

pub struct InventoryCache {
    pub inventory: Inventory,
    pub policies: Policies,
    /// Every kind is listed in this reconcile. Only then may anything be done that cannot be undone.
    pub is_fresh: bool,
    at: Instant,
    generation: Option<i64>,
    is_terminating: bool,
}

impl InventoryCache {
    /// Reuses `last` if it is recent enough to wait on. Otherwise gives an empty cache for `refresh` to fill.
    pub async fn recall(
        last: Option<Self>,
        cluster: &Cluster,
        teardown: &Teardown,
        namespace: Option<&Item>,
    ) -> Result<Self> {
        let generation = teardown.metadata.generation;
        let is_terminating = namespace.is_none_or(|namespace| namespace.meta.is_deleting());
        let is_good = |cache: &Self| {
            let is_complete = cache.inventory.is_complete();
            (cache.generation, cache.is_terminating) == (generation, is_terminating)
                && cache.at.elapsed() < if is_complete { FULL_LIST_INTERVAL } else { INCOMPLETE_LIST_INTERVAL }
        };
        if let Some(cache) = last.filter(is_good) {
            return Ok(Self { is_fresh: false, ..cache });
        }
        let policies = match namespace {
            Some(namespace) => policies_for(cluster, &namespace.meta).await?,
            None => Policies::default(),
        };
        let inventory = Inventory::default();
        Ok(Self { inventory, policies, is_fresh: true, at: Instant::now(), generation, is_terminating })
    }

    pub async fn refresh(
        &mut self,
        context: &Context,
        turns: &Semaphore,
        teardown: &Teardown,
        thorough: bool,
    ) -> Result<()> {
        let lister = Lister {
            thorough,
            expected: teardown.resources(),
            ..Lister::new(&context.cluster, &teardown.spec.namespace.name, &self.policies)
        };
        if self.is_fresh {
            let _turn = turns.acquire().await;
            self.inventory = lister.list_all(&context.discovery).await?;
            self.at = Instant::now();
        } else {
            let awaited = awaited_kinds(teardown, &self.inventory, self.is_terminating);
            lister.again(&mut self.inventory, awaited).await;
        }
        Ok(())
    }
}

/// Must include every kind in `status.deleting`, or those deletions would appear not to have happened.
fn awaited_kinds(teardown: &Teardown, inventory: &Inventory, is_terminating: bool) -> HashSet<Arc<Resource>> {
    let status = teardown.status.as_ref();
    let announced: HashSet<GroupKind> =
        status.iter().flat_map(|status| &status.deleting).map(ObjectReference::group_kind).collect();
    let is_drained = |resource: &Resource| {
        announced.contains(&resource.kind) || teardown.resources().contains(&resource.qualified())
    };
    let held: HashSet<&Arc<Resource>> =
        inventory.items.iter().filter(|item| !item.meta.finalizers.is_empty()).map(|item| &item.resource).collect();
    let present: HashSet<&Arc<Resource>> = inventory.items.iter().map(|item| &item.resource).collect();
    let awaited =
        present.into_iter().filter(|resource| is_terminating || held.contains(resource) || is_drained(resource));
    awaited.chain(inventory.failures.iter().map(|failure| &failure.resource)).cloned().collect()
}
