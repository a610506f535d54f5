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
        let (namespace, name) = (meta.namespace.clone(), meta.name.clone());
        Self { namespace, kind: resource.kind.kind.clone(), name, api_version: resource.api_version() }
    }

    pub fn label(&self) -> String {
        format!("{}/{}", self.kind, self.name)
    }
}
