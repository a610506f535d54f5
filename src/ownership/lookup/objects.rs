//! Owners that are Kubernetes objects.

use std::fmt::Display;
use std::sync::Arc;

use serde_json::Value;

use super::{Found, OwnerLookup};
use crate::api::{Labels, Meta, NotServed, OwnerRef, Resource, RestMapper, TypeRef};
use crate::inventory::{Scope, helm};
use crate::k8s::kinds::CRDS;
use crate::ownership::decide::query::selector;
use crate::ownership::decide::{CustomOwner, FieldValue, OwnerState, Target};
use crate::relations::helm::Presence;
use crate::relations::kinds;

/// Pod, ReplicaSet, Deployment, and an operator's kinds above. A cycle of controllers ends here.
const MAX_CONTROLLERS: usize = 8;

impl OwnerLookup {
    /// A kind that the cache lacks is looked for in fresh discovery, because "not served" can change a decision.
    async fn resource(
        &self,
        name: &(impl Display + Sync),
        find: impl Fn(&RestMapper) -> Result<&Arc<Resource>, NotServed>,
    ) -> Found<Arc<Resource>> {
        if let Ok(resource) = find(&self.discovery.cached()) {
            return Ok(resource.clone());
        }
        let mapper = Box::pin(self.discovery.fresh()).await?;
        find(&mapper).cloned().map_err(|why| OwnerState::unserved(name, why))
    }

    async fn read(&self, resource: &Arc<Resource>, namespace: &str, name: &str) -> Found<Arc<Meta>> {
        self.meta(resource, namespace, name).await?.ok_or(OwnerState::Absent)
    }

    pub(super) async fn read_exact(&self, owner: &OwnerRef, namespace: &str) -> Found<(Arc<Resource>, Arc<Meta>)> {
        let kind = TypeRef::new(&owner.api_version, &owner.kind);
        let resource = self.resource(&owner.kind, |mapper| mapper.resolve(&kind)).await?;
        let meta = self.read(&resource, namespace, &owner.name).await?;
        if meta.uid == owner.uid { Ok((resource, meta)) } else { Err(OwnerState::Absent) }
    }

    pub(super) async fn named(
        &self,
        kind: &(impl Display + Sync),
        find: impl Fn(&RestMapper) -> Result<&Arc<Resource>, NotServed>,
        namespace: &str,
        name: &str,
    ) -> Found<OwnerState> {
        let resource = self.resource(kind, find).await?;
        self.read(&resource, namespace, name).await.map(|meta| OwnerState::object(&resource, &meta))
    }

    /// Reads the owner whole, to compare its fields.
    pub(super) async fn confirmed(
        &self,
        kind: &TypeRef,
        namespace: &str,
        name: &str,
        fields: &[FieldValue],
    ) -> Found<OwnerState> {
        let resource = self.resource(&kind.group_kind(), |mapper| mapper.resolve(kind)).await?;
        let owner = self.cluster.get::<Value>(resource.at(namespace, name)).await?;
        Ok(owner.map_or(OwnerState::Absent, |owner| OwnerState::confirmed(&resource, &owner, fields)))
    }

    pub(super) async fn uninstalled(&self, owner: &CustomOwner) -> Found<OwnerState> {
        let kind = TypeRef::new(&owner.api_version, &owner.kind);
        let resource = match self.resource(&owner.kind, |mapper| mapper.resolve(&kind)).await {
            Err(OwnerState::Unknown(failure)) if failure.not_installed => return Ok(owner.was_uninstalled(None)),
            resource => resource?,
        };
        let crd = self.meta(&CRDS, "", &resource.qualified()).await?;
        // The kinds of an aggregated API never had a CRD.
        let is_aggregated = crd.is_none() && self.cluster.aggregated_apis().await?.contains(&resource.api_version());
        Ok(if is_aggregated { OwnerState::Absent } else { owner.was_uninstalled(crd.as_deref()) })
    }

    pub(super) async fn exact(&self, owner: &OwnerRef, namespace: &str) -> Found<OwnerState> {
        self.read_exact(owner, namespace).await.map(|(resource, meta)| OwnerState::object(&resource, &meta))
    }

    pub(super) async fn requester(&self, pod: &OwnerRef, namespace: &str, kind: &str) -> Found<OwnerState> {
        let mut next = pod.clone();
        for _ in 0..MAX_CONTROLLERS {
            let (resource, meta) = self.read_exact(&next, namespace).await?;
            if next.kind == kind {
                return Ok(OwnerState::object(&resource, &meta));
            }
            next = meta.controller().ok_or(OwnerState::Absent)?.clone();
        }
        Ok(OwnerState::Absent)
    }

    pub(super) async fn labelled(
        &self,
        kind: &TypeRef,
        namespace: &str,
        labels: &Labels,
        fields: &[FieldValue],
    ) -> Found<OwnerState> {
        let resource = self.resource(&kind.group_kind(), |mapper| mapper.resolve(kind)).await?;
        let (scope, mut found) = (Scope::within(namespace).labelled(selector(labels)), Vec::new());
        if fields.is_empty() {
            self.cluster.each(&resource, &scope, |meta: Meta| found.push(OwnerState::object(&resource, &meta))).await?;
        } else {
            let confirm = |owner: Value| found.push(OwnerState::confirmed(&resource, &owner, fields));
            self.cluster.each(&resource, &scope, confirm).await?;
        }
        // A live owner is preferred to one that is being deleted, and both to one with other fields.
        let rank = |answer: &OwnerState| match answer {
            OwnerState::Present(found) => u8::from(found.deletion().is_some()),
            _ => 2,
        };
        Ok(found.into_iter().min_by_key(rank).unwrap_or(OwnerState::Absent))
    }

    pub(super) async fn helm_release(&self, namespace: &str, name: &str, with_history: bool) -> Found<OwnerState> {
        Ok(match helm::presence(&self.cluster, namespace, name).await? {
            Presence::Installed => OwnerState::present(&format!("Helm release {name}")),
            Presence::Unknown => {
                OwnerState::unknown(&format_args!("a record of Helm release {name} has no numeric version"))
            }
            Presence::History if with_history => OwnerState::present(&format!("the history of Helm release {name}")),
            Presence::History | Presence::Gone => OwnerState::Absent,
        })
    }

    pub(super) async fn running(&self, object: &Target) -> Found<OwnerState> {
        let resource = self.resource(&object.kind, |mapper| mapper.preferred(&object.kind)).await?;
        let whole = self.cluster.get::<Value>(resource.at(&object.namespace, &object.name)).await?;
        let is_running = whole.is_some_and(|whole| !kinds::has_finished(&whole));
        Ok(if is_running { OwnerState::present(&format!("the {}", object.kind.kind)) } else { OwnerState::Absent })
    }
}
