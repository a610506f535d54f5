//! What the controller and the last check share, and the one DELETE that both send.

use std::sync::Arc;

use tokio::sync::watch;

use super::copies::Copies;
use super::decide::RuleSet;
use super::lookup::OwnerLookup;
use crate::api::{Meta, Propagation, Resource};
use crate::inventory::{Discovery, Store};
use crate::k8s::events::Event;
use crate::k8s::kinds::NAMESPACES;
use crate::k8s::{Cluster, Deletion, Result};

#[derive(Clone)]
pub struct Context {
    /// The controller's refuses to write once the Lease may have been lost.
    pub cluster: Cluster,
    pub discovery: Arc<Discovery>,
    pub owners: Arc<OwnerLookup>,
    pub copies: Arc<Copies>,
    pub rules: Store,
    pub rule_set: watch::Receiver<Arc<RuleSet>>,
    pub own_namespace: String,
}

impl Context {
    pub(super) async fn publish(&self, event: Event<'_>) {
        if let Err(error) = self.cluster.publish_or_in(event, &self.own_namespace).await {
            tracing::warn!(%error, namespace = event.object.namespace, "cannot leave an Event");
        }
    }

    /// Deletes this very version of the object. False if its deletion had begun already.
    pub(super) async fn delete(&self, resource: &Resource, object: &Meta) -> Result<bool> {
        let cluster = &self.cluster;
        let is_namespace = resource.kind == NAMESPACES.kind;
        if is_namespace && cluster.is_going(resource, object).await? {
            return Ok(false);
        }
        let deletion =
            Deletion::of(resource, object, Propagation::asked_by(object)).if_version(Some(&object.resource_version));
        match cluster.delete(deletion).await {
            // The DELETE of a Namespace is refused even when it starts a drain.
            Err(_) if is_namespace && cluster.is_going(resource, object).await? => Ok(true),
            deleted => deleted.map(|()| true),
        }
    }
}
