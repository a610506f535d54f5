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
        Self {
            namespace: meta.namespace.clone(),
            kind: resource.kind.kind.clone(),
            name: meta.name.clone(),
            api_version: resource.api_version(),
        }
    }

    pub fn label(&self) -> String {
        format!("{}/{}", self.kind, self.name)
    }
}
