//! Lists what a namespace holds.

use std::collections::HashSet;
use std::sync::Arc;

use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt, stream};
use serde_json::Value;

use super::decide::inventory::is_workload;
use super::decide::{Inventory, Policies, hosting, transform};
use crate::api::builtin::Crd;
use crate::api::{Item, Meta, Resource, RestMapper, Unlisted};
use crate::inventory::{CONCURRENT_READS, Discovery, Scope};
use crate::k8s::kinds::{CRDS, MUTATING, NAMESPACES, POLICIES, VALIDATING};
use crate::k8s::{Cluster, Error, Result};

pub struct Lister<'a> {
    pub cluster: &'a Cluster,
    pub namespace: &'a str,
    pub policies: &'a Policies,
    /// Also read workloads, Services and custom resources with no finalizer, which only widening looks into.
    pub thorough: bool,
    /// Resources, as `plural.group`, that are known to have had objects here.
    pub expected: &'a [String],
}

impl<'a> Lister<'a> {
    pub fn new(cluster: &'a Cluster, namespace: &'a str, policies: &'a Policies) -> Self {
        Self { cluster, namespace, policies, thorough: false, expected: &[] }
    }

    /// Every kind, by fresh discovery.
    pub async fn list_all(&self, discovery: &Discovery) -> Result<Inventory> {
        let mapper = discovery.fresh().await?;
        let stale = mapper.stale.iter().map(|(group, version)| format!("{version}.{group}")).collect();
        let mut inventory = Inventory { stale, failures: self.missing(&mapper).await?, items: Vec::new() };
        let was_drained = |resource: &Resource| self.expected.contains(&resource.qualified());
        self.list_into(&mut inventory, mapper.namespace_content(), was_drained).await;
        Ok(inventory)
    }

    /// Lists only these kinds again. The rest may be stale, so no deletion may be based on the result.
    pub async fn again(&self, inventory: &mut Inventory, resources: HashSet<Arc<Resource>>) {
        inventory.items.retain(|item| !resources.contains(&item.resource));
        inventory.failures.retain(|failure| !resources.contains(&failure.resource));
        self.list_into(inventory, resources.iter(), |_| true).await;
    }

    async fn list_into(
        &self,
        inventory: &mut Inventory,
        resources: impl Iterator<Item = &Arc<Resource>>,
        is_likely_held: impl Fn(&Resource) -> bool,
    ) {
        let lists: Vec<BoxFuture<'_, _>> = resources
            .map(|resource| (is_likely_held(resource), resource.clone()))
            .map(|(hint, resource)| async move { (self.list(&resource, hint).await, resource) }.boxed())
            .collect();
        let mut lists = stream::iter(lists).buffer_unordered(CONCURRENT_READS);
        while let Some((listed, resource)) = lists.next().await {
            match listed {
                Ok(items) => inventory.items.extend(items),
                // Kubernetes' own namespace controller passes over these too.
                Err(error)
                    if matches!(error.code(), Some(404 | 405)) && !self.expected.contains(&resource.qualified()) => {}
                Err(error) => inventory.failures.push(Unlisted { resource, error }),
            }
        }
        // Lists end in any order, and a report must not change with it.
        inventory.items.sort_by(|a, b| (a.kind(), &a.meta.name).cmp(&(b.kind(), &b.meta.name)));
        inventory.failures.sort_by(|a, b| a.resource.kind.cmp(&b.resource.kind));
    }

    /// `is_likely_held` is only a hint: it skips the metadata list that would precede the list of whole objects.
    async fn list(&self, resource: &Arc<Resource>, is_likely_held: bool) -> Result<Vec<Item>> {
        let (scope, kind) = (Scope::within(self.namespace), &resource.kind);
        let widening_reads = resource.is_custom() || is_workload(kind) || kind.is("", "Service");
        let is_read = !self.policies.paths_in(kind).is_empty()
            || (self.thorough && widening_reads)
            || (is_likely_held && resource.is_custom());
        let mut items = Vec::new();
        if !is_read {
            self.cluster.each(resource, &scope, |meta: Meta| items.push(transform::metadata(resource, meta))).await?;
            // The specs of custom resources with finalizers give the order.
            if !resource.is_custom() || items.iter().all(|item| item.meta.finalizers.is_empty()) {
                return Ok(items);
            }
            items.clear();
        }
        let keep = |object| items.extend(transform::whole(resource, object, self.policies));
        self.cluster.each(resource, &scope, keep).await?;
        Ok(items)
    }

    /// A kind that drops out of discovery, as during an API server's start, is gone only if its CRD is.
    async fn missing(&self, mapper: &RestMapper) -> Result<Vec<Unlisted>> {
        let served: HashSet<String> = mapper.namespace_content().map(|resource| resource.qualified()).collect();
        let mut missing = Vec::new();
        for name in self.expected.iter().filter(|name| !served.contains(*name)) {
            let (plural, group) = name.split_once('.').unwrap_or((name, ""));
            let crd: Option<Crd> = self.cluster.get(CRDS.named(name)).await?;
            let stale = mapper.stale.iter().find(|(stale, _)| stale == group);
            if crd.is_some() || stale.is_some() {
                let kind = crd.as_ref().map_or(plural, |crd| &crd.spec.names.kind);
                let error = stale.map_or("discovery no longer shows it".to_owned(), |(_, version)| {
                    format!("APIService {version}.{group} is down")
                });
                let version = stale.map_or("v1", |(_, version)| version);
                let resource = Arc::new(Resource::new(&format!("{group}/{version}"), kind, plural, true));
                missing.push(Unlisted { resource, error: Error::Undiscovered(error) });
            }
        }
        Ok(missing)
    }
}

/// With its body, for `spec.finalizers` and the conditions.
pub async fn read_namespace(cluster: &Cluster, name: &str) -> Result<Option<Item>> {
    let Some(body) = cluster.get::<Value>(NAMESPACES.named(name)).await? else { return Ok(None) };
    let meta = Meta::of(&body).ok_or(Error::Impossible("the Namespace has no metadata"))?;
    Ok(Some(Item::new(NAMESPACES.clone(), meta, body)))
}

pub async fn policies_for(cluster: &Cluster, namespace: &Meta) -> Result<Policies> {
    Ok(Policies::select(&cluster.all_of(&POLICIES).await?, &namespace.labels))
}

/// These are only advice, so what cannot be read is passed over.
pub async fn hosting_warnings(cluster: &Cluster, namespace: &str) -> Vec<String> {
    let list = async |resource: &Resource| cluster.list(resource, &Scope::all()).await.unwrap_or_default();
    let (services, mutating, validating) =
        tokio::join!(cluster.remote_api_services(), list(&MUTATING), list(&VALIDATING));
    hosting::warnings(namespace, &services.unwrap_or_default(), &[mutating, validating].concat())
}
