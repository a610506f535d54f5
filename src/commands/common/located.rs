//! How a report names an object.

use serde::Serialize;

use crate::api::{GroupKind, Meta, Resource};
use crate::relations::volumes::is_data;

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

/// `Kind/name`, with a mark if it is a claim or a volume.
pub fn marked(object: &ObjectId) -> String {
    let mark = if is_data(&GroupKind::of(&object.api_version, &object.kind)) { " (DATA)" } else { "" };
    object.label() + mark
}
