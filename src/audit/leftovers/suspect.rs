//! An object that may be a leftover, and one that is.

use std::sync::Arc;

use jiff::Timestamp;

use super::cause::Cause;
use crate::api::{Meta, Resource, keys};
use crate::relations::helm::Release;
use crate::relations::{installers, volumes};

#[derive(Clone)]
pub struct Suspect {
    pub resource: Arc<Resource>,
    pub namespace: Box<str>,
    pub name: Box<str>,
    pub created: Option<Timestamp>,
    /// The one that its annotations name.
    pub release: Option<Box<Release>>,
    /// Flux or Argo CD applies it from a source, and would put it back.
    pub is_reconciled: bool,
}

pub struct Leftover {
    pub cause: Cause,
    pub object: Suspect,
    pub why: String,
    /// What fails because of it.
    pub breaks: Option<String>,
    /// False if a part of it still works.
    pub is_removable: bool,
}

impl Suspect {
    pub fn new(resource: &Arc<Resource>, meta: &Meta) -> Self {
        let is_reconciler = |manager: &str| installers::is_field_manager(manager) && !is_helm(manager);
        Self {
            resource: resource.clone(),
            namespace: meta.namespace.as_str().into(),
            name: meta.name.as_str().into(),
            created: meta.creation_timestamp,
            release: Release::of(meta).map(Box::new),
            is_reconciled: meta.labels.contains_key(keys::FLUX_KUSTOMIZATION)
                || meta.managed_fields.iter().any(|entry| is_reconciler(&entry.manager)),
        }
    }

    pub fn left(&self, cause: Cause, why: String) -> Leftover {
        Leftover { cause, object: self.clone(), why, breaks: None, is_removable: true }
    }
}

impl Leftover {
    pub fn is_data(&self) -> bool {
        self.cause == Cause::CrdWithObjects || volumes::is_data(&self.object.resource.kind)
    }
}

/// Labels cannot tell: the output of `helm template` has them too, and never had a release.
pub fn is_written_by_helm(meta: &Meta) -> bool {
    meta.managed_fields.iter().any(|entry| is_helm(&entry.manager))
}

/// Also Flux's and Terraform's, which use it as a library.
fn is_helm(manager: &str) -> bool {
    manager.to_lowercase().contains("helm")
}
