//! The argument that names a namespace or, as `TYPE/NAME`, one object.

use std::sync::Arc;

use anyhow::{Context, anyhow};
use serde_json::Value;

use crate::api::meta::{GroupKind, Meta};
use crate::api::teardown::Teardown;
use crate::cluster::Cluster;
use crate::decide::catalog::{Catalog, Unserved, type_and_name};
use crate::decide::resource::Resource;
use crate::decide::teardown::inventory::Item;
use crate::decide::text;

#[derive(Clone)]
pub enum Target {
    Namespace(String),
    Object(ObjectName),
}

#[derive(Clone)]
pub struct ObjectName {
    spelling: String,
    pub name: String,
}

impl Target {
    pub fn parse(given: &str) -> Result<Self, String> {
        match namespace_name(given) {
            Ok(name) => Ok(Self::Namespace(name)),
            Err(_) if given.contains('/') => ObjectName::parse(given).map(Self::Object),
            Err(why) => Err(why.to_owned()),
        }
    }
}

impl ObjectName {
    pub fn parse(given: &str) -> Result<Self, String> {
        type_and_name(given).map(|(spelling, name)| Self { spelling: spelling.to_owned(), name: name.to_owned() })
    }

    pub fn resource(&self, catalog: &Catalog) -> anyhow::Result<Arc<Resource>> {
        catalog.spelled(&self.spelling).cloned().map_err(|why| match why {
            Unserved::NotInstalled => anyhow!("the cluster has no resource type {}", self.spelling),
            Unserved::Stale => anyhow!("the APIService that serves {} is down", self.spelling),
        })
    }

    /// Only a custom resource is read whole, for its conditions.
    pub async fn read(
        &self,
        cluster: &Cluster,
        catalog: &Catalog,
        namespace: Option<&str>,
    ) -> anyhow::Result<Option<Item>> {
        let resource = self.resource(catalog)?;
        let at = resource.at(namespace.unwrap_or(cluster.default_namespace()), &self.name);
        let found = if resource.is_custom() {
            cluster.get::<Value>(at).await?.and_then(|body| Some((Meta::of(&body)?, body)))
        } else {
            cluster.meta(at).await?.map(|meta| (meta, Value::Null))
        };
        Ok(found.map(|(meta, body)| Item { resource, meta, body }))
    }

    pub async fn require(&self, cluster: &Cluster, catalog: &Catalog, namespace: Option<&str>) -> anyhow::Result<Item> {
        let place = if self.resource(catalog)?.namespaced {
            format!(" in namespace {}", namespace.unwrap_or(cluster.default_namespace()))
        } else {
            String::new()
        };
        self.read(cluster, catalog, namespace)
            .await?
            .with_context(|| format!("{}/{} was not found{place}", self.spelling, self.name))
    }
}

/// Also as kubectl prints it, `namespace/NAME`.
pub fn namespace_name(given: &str) -> Result<String, &'static str> {
    let name =
        ["namespace/", "namespaces/", "ns/"].iter().find_map(|prefix| given.strip_prefix(prefix)).unwrap_or(given);
    text::is_namespace_name(name)
        .then(|| name.to_owned())
        .ok_or("a namespace's name is at most 63 lower-case letters, digits and '-'")
}

/// How a command line names this object.
pub fn spelled(api_version: &str, kind: &str, name: &str) -> String {
    let kind = GroupKind::of(api_version, kind).to_string().to_lowercase();
    text::shell_word(&format!("{kind}/{name}"))
}

pub async fn namespace(cluster: &Cluster, name: &str) -> anyhow::Result<Item> {
    cluster.namespace(name).await?.with_context(|| format!("namespace {name} was not found"))
}

/// The namespace, and the record without which there is nothing to decide.
pub async fn teardown(cluster: &Cluster, name: &str) -> anyhow::Result<(Item, Teardown)> {
    let namespace = namespace(cluster, name).await?;
    let teardown = cluster.teardown_of(&namespace.meta).await?.with_context(|| {
        if namespace.meta.is_deleting() {
            format!(
                "namespace {name} is Terminating but has no Teardown. A running Orderly makes one after blockedAfter (2m), unless the namespace is exempt. \
                 To abandon single objects with your own rights, see: orderly status {name}"
            )
        } else {
            format!("namespace {name} is not being deleted")
        }
    })?;
    Ok((namespace, teardown))
}
