//! Lists what a namespace holds.

use std::collections::HashSet;
use std::sync::Arc;

use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt, stream};
use serde_json::Value;

use super::discovery::Discovery;
use super::kinds::{API_SERVICES, CRDS, MUTATING, VALIDATING};
use super::watch::Scope;
use super::{Cluster, Result};
use crate::api::keys;
use crate::api::meta::Meta;
use crate::decide::catalog::Catalog;
use crate::decide::resource::Resource;
use crate::decide::teardown::inventory::{Inventory, Item, Unlisted};
use crate::decide::teardown::policy::Policies;
use crate::decide::teardown::{evict, grants, hosting};

/// Enough to hide the round trips, and few enough to leave the API server's seats to others.
pub const CONCURRENT_LISTS: usize = 16;

pub struct Look<'a> {
    pub cluster: &'a Cluster,
    pub namespace: &'a str,
    pub policies: &'a Policies,
    /// Read RoleBindings whole, to learn which are the requester's.
    pub bindings: bool,
    /// Read workloads whole, to learn their ServiceAccounts.
    pub workloads: bool,
    /// Resources, as `plural.group`, that are known to have had objects here.
    pub expected: &'a [String],
}

impl<'a> Look<'a> {
    pub fn new(cluster: &'a Cluster, namespace: &'a str, policies: &'a Policies) -> Self {
        Self { cluster, namespace, policies, bindings: false, workloads: false, expected: &[] }
    }

    /// Every kind, by fresh discovery.
    pub async fn at_everything(&self, discovery: &Discovery) -> Result<Inventory> {
        let catalog = discovery.fresh().await?;
        let stale = catalog.stale.iter().map(|(group, version)| format!("{version}.{group}")).collect();
        let mut inventory = Inventory { stale, failures: self.missing(&catalog).await?, items: Vec::new() };
        let was_drained = |resource: &Resource| self.expected.contains(&resource.qualified());
        self.list_into(&mut inventory, catalog.namespace_content(), was_drained).await;
        Ok(inventory)
    }

    /// Lists only these kinds again. Good for waiting, never for acting.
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
        let mut lists = stream::iter(lists).buffer_unordered(CONCURRENT_LISTS);
        while let Some((listed, resource)) = lists.next().await {
            match listed {
                Ok(items) => inventory.items.extend(items),
                // Kubernetes' own namespace controller passes over these too.
                Err(error)
                    if matches!(error.code(), Some(404 | 405)) && !self.expected.contains(&resource.qualified()) => {}
                Err(error) => inventory.failures.push(Unlisted {
                    resource,
                    error: error.to_string(),
                    is_forbidden: error.code() == Some(403),
                }),
            }
        }
        // Lists end in any order, and a report must not change with it.
        inventory.items.sort_by(|a, b| (a.kind(), &a.meta.name).cmp(&(b.kind(), &b.meta.name)));
        inventory.failures.sort_by(|a, b| a.resource.kind.cmp(&b.resource.kind));
    }

    /// The hint only spares a list of metadata before the whole one.
    async fn list(&self, resource: &Arc<Resource>, is_likely_held: bool) -> Result<Vec<Item>> {
        let (scope, kind) = (Scope::within(self.namespace), &resource.kind);
        let item = |meta: Meta, body: Value| Item { resource: resource.clone(), meta: slimmed(meta), body };
        let is_read = self.policies.reads(kind)
            || (self.bindings && grants::is_binding(kind))
            || (self.workloads && evict::is_workload(kind));
        // The specs and conditions of custom resources with finalizers give the order and the reasons.
        let is_held =
            |items: &[Item]| resource.is_custom() && items.iter().any(|item| !item.meta.finalizers.is_empty());
        let mut items = Vec::new();
        if !(is_read || (is_likely_held && resource.is_custom())) {
            self.cluster.each_meta(resource, &scope, |meta| items.push(item(meta, Value::Null))).await?;
            if !is_held(&items) {
                return Ok(items);
            }
            items.clear();
        }
        self.cluster
            .each_object(resource, &scope, |body| items.extend(Meta::of(&body).map(|meta| item(meta, body))))
            .await?;
        // What a look finds must not depend on which way it listed.
        if !is_read && !is_held(&items) {
            for item in &mut items {
                item.body = Value::Null;
            }
        }
        Ok(items)
    }

    /// A kind that drops out of discovery, as during an API server's start, is gone only if its CRD is.
    async fn missing(&self, catalog: &Catalog) -> Result<Vec<Unlisted>> {
        let served: HashSet<String> = catalog.namespace_content().map(|resource| resource.qualified()).collect();
        let mut missing = Vec::new();
        for name in self.expected.iter().filter(|name| !served.contains(*name)) {
            let (plural, group) = name.split_once('.').unwrap_or((name, ""));
            let crd: Option<Value> = self.cluster.get(CRDS.named(name)).await?;
            let stale = catalog.stale.iter().find(|(stale, _)| stale == group);
            if crd.is_some() || stale.is_some() {
                let kind = crd.as_ref().and_then(|crd| crd["spec"]["names"]["kind"].as_str()).unwrap_or(plural);
                let error = stale.map_or("discovery no longer shows it".to_owned(), |(_, version)| {
                    format!("APIService {version}.{group} is down")
                });
                let version = stale.map_or("v1", |(_, version)| version);
                missing.push(Unlisted {
                    resource: Arc::new(Resource::new(&format!("{group}/{version}"), kind, plural, true)),
                    error,
                    is_forbidden: false,
                });
            }
        }
        Ok(missing)
    }
}

fn slimmed(mut meta: Meta) -> Meta {
    meta.annotations.retain(|key, _| key == keys::WAVE || key == keys::ABANDON_REQUEST);
    meta.labels.retain(|key, _| key == keys::CROSSPLANE_IN_USE);
    meta.managed_fields = Vec::new();
    meta
}

impl Cluster {
    /// Only advice, so what cannot be read is passed over.
    pub async fn hosting_warnings(&self, namespace: &str) -> Vec<String> {
        let list = async |resource: &Resource| self.objects(resource, &Scope::all()).await.unwrap_or_default();
        let (services, mutating, validating) =
            tokio::join!(self.remote_api_services(), list(&MUTATING), list(&VALIDATING));
        hosting::warnings(namespace, &services.unwrap_or_default(), &[mutating, validating].concat())
    }

    /// The API versions that another server than kube-apiserver serves.
    pub async fn aggregated_apis(&self) -> Result<HashSet<String>> {
        let services = self.remote_api_services().await?;
        let specs = services.iter().map(|service| &service["spec"]).filter(|spec| spec["service"].is_object());
        Ok(specs
            .filter_map(|spec| Some(format!("{}/{}", spec["group"].as_str()?, spec["version"].as_str()?)))
            .collect())
    }

    /// The API server labels the APIServices that it serves itself, one for each group of CRDs.
    async fn remote_api_services(&self) -> Result<Vec<Value>> {
        self.objects(&API_SERVICES, &Scope::all().labelled("!kube-aggregator.kubernetes.io/automanaged")).await
    }
}
