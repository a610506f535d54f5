//! An object of any kind, together with its resource.

use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;

use serde_json::Value;

use super::details::Details;
use super::keys;
use super::meta::{GroupKind, Meta};
use super::resource::Resource;
use super::teardown::ObjectReference;
use crate::util::text;

#[derive(Clone, Debug)]
pub struct Item {
    pub resource: Arc<Resource>,
    pub meta: Meta,
    /// The whole object if it was read by name, or the fields that a policy reads if it was listed.
    /// Always null for a Secret.
    pub body: Value,
    pub details: Details,
}

impl Item {
    pub fn new(resource: Arc<Resource>, meta: Meta, body: Value) -> Self {
        Self { resource, meta, body, details: Details::default() }
    }

    pub fn kind(&self) -> &GroupKind {
        &self.resource.kind
    }

    /// Whether a Crossplane `Usage` protects it. Its DELETE is refused until that is gone.
    pub fn is_in_use(&self) -> bool {
        self.meta.labels.contains_key(keys::CROSSPLANE_IN_USE)
    }

    /// An aggregated API may ignore `dryRun` and really delete. Crossplane records even a dry run, and replays it later.
    pub fn allows_dry_run(&self, aggregated_apis: &HashSet<String>) -> bool {
        !self.is_in_use() && !aggregated_apis.contains(&self.resource.api_version())
    }

    pub fn reference(&self) -> ObjectReference {
        ObjectReference {
            api_version: self.resource.api_version(),
            kind: self.kind().kind.clone(),
            name: self.meta.name.clone(),
            uid: self.meta.uid.clone(),
        }
    }
}

impl fmt::Display for Item {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}/{}", self.kind().kind, text::printable(&self.meta.name))
    }
}
