//! How a report names an object.

use serde::Serialize;

use crate::api::{Meta, Resource};

#[derive(Clone, Serialize, PartialEq, Eq, PartialOrd, Ord)]
#[serde(rename_all = "camelCase")]
pub struct ObjectId {
    pub namespace: String,
    pub kind: String,
    pub name: String,
    pub api_version: String,
}

impl ObjectId {
    pub fn new(resource: &Resource, meta: &Meta) -> Self {
        Self::named(resource, &meta.namespace, &meta.name)
    }

    pub fn named(resource: &Resource, namespace: &str, name: &str) -> Self {
        let (namespace, name) = (namespace.to_owned(), name.to_owned());
        Self { namespace, kind: resource.kind.kind.clone(), name, api_version: resource.api_version() }
    }

    pub fn label(&self) -> String {
        format!("{}/{}", self.kind, self.name)
    }
}
