//! Which workloads may be evicted: none whose ServiceAccount could be running an awaited operator.

use std::collections::{HashMap, HashSet};

use super::inventory_cache::InventoryCache;
use crate::api::{Resource, Teardown};
use crate::k8s::access::service_account;
use crate::k8s::{Cluster, Result};
use crate::teardown::decide::{Plan, evict};

/// The UIDs of those workloads. If an access review fails, nothing is evicted.
pub async fn evictable(cluster: &Cluster, teardown: &Teardown, cache: &InventoryCache) -> Result<HashSet<String>> {
    let namespace = &teardown.spec.namespace.name;
    let kinds = evict::kinds_needing_operators(&Plan::new(&cache.inventory, &cache.policies));
    let (mut is_operator, mut evictable) = (HashMap::new(), HashSet::new());
    for (workload, account) in evict::candidates(teardown, &cache.inventory) {
        if !is_operator.contains_key(&account) {
            is_operator.insert(account.clone(), may_update_any(cluster, namespace, &account, &kinds).await?);
        }
        evictable.extend((!is_operator[&account]).then(|| workload.meta.uid.clone()));
    }
    Ok(evictable)
}

async fn may_update_any(cluster: &Cluster, namespace: &str, account: &str, kinds: &[&Resource]) -> Result<bool> {
    let user = service_account(namespace, account);
    for kind in kinds {
        for verb in ["update", "patch"] {
            if cluster.is_allowed(&user, verb, kind, namespace, "").await? {
                return Ok(true);
            }
        }
    }
    Ok(false)
}
