//! The argument that names a namespace or, as `TYPE/NAME`, one object.

use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use serde_json::Value;

use crate::api::rest_mapper::type_and_name;
use crate::api::{GroupKind, Item, Meta, NotServed, Resource, RestMapper};
use crate::k8s::Cluster;
use crate::util::text;

#[derive(Debug, thiserror::Error)]
#[error("invalid value '{0}' for NAMESPACE or TYPE/NAME: {1}")]
pub struct BadTarget(String, String);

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
    pub fn namespace(&self) -> Option<&str> {
        if let Self::Namespace(name) = self { Some(name) } else { None }
    }

    /// As kubectl takes it: `TYPE/NAME` or `TYPE NAME`. A single name is a namespace's.
    pub fn of_words(words: &[String]) -> Result<Option<Self>> {
        (!words.is_empty())
            .then(|| Self::parse(&words.join("/")).map_err(|why| BadTarget(words.join(" "), why).into()))
            .transpose()
    }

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

    pub fn resource(&self, mapper: &RestMapper) -> Result<Arc<Resource>> {
        mapper.spelled(&self.spelling).cloned().map_err(|why| match why {
            NotServed::NotInstalled => anyhow!("the cluster has no resource type {}", self.spelling),
            NotServed::Stale => anyhow!("the APIService that serves {} is down", self.spelling),
        })
    }

    /// Only a custom resource is read whole, for its conditions.
    pub async fn read(&self, cluster: &Cluster, mapper: &RestMapper, namespace: Option<&str>) -> Result<Option<Item>> {
        let resource = self.resource(mapper)?;
        let at = resource.at(namespace.unwrap_or(cluster.default_namespace()), &self.name);
        let found = if resource.is_custom() {
            cluster.get::<Value>(at).await?.and_then(|body| Some((Meta::of(&body)?, body)))
        } else {
            cluster.meta(at).await?.map(|meta| (meta, Value::Null))
        };
        Ok(found.map(|(meta, body)| Item::new(resource, meta, body)))
    }

    pub async fn require(&self, cluster: &Cluster, mapper: &RestMapper, namespace: Option<&str>) -> Result<Item> {
        let place = if self.resource(mapper)?.namespaced {
            format!(" in namespace {}", namespace.unwrap_or(cluster.default_namespace()))
        } else {
            String::new()
        };
        let found = self.read(cluster, mapper, namespace).await?;
        found.with_context(|| format!("{}/{} was not found{place}", self.spelling, self.name))
    }
}

/// Accepts `NAME`, or `namespace/NAME` as kubectl prints it.
pub fn namespace_name(given: &str) -> Result<String, &'static str> {
    let name =
        ["namespace/", "namespaces/", "ns/"].iter().find_map(|prefix| given.strip_prefix(prefix)).unwrap_or(given);
    let why = "a namespace's name is at most 63 lower-case letters, digits and '-'";
    text::is_namespace_name(name).then(|| name.to_owned()).ok_or(why)
}

/// How a command line names this object.
pub fn spelled(api_version: &str, kind: &str, name: &str) -> String {
    let kind = GroupKind::of(api_version, kind).to_string().to_lowercase();
    text::shell_word(&format!("{kind}/{name}"))
}
