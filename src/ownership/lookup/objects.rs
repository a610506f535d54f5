//! Owners that are Kubernetes objects.

use std::fmt::Display;
use std::sync::Arc;

use serde_json::Value;

use super::OwnerLookup;
use crate::api::{Labels, Meta, NotServed, OwnerRef, Resource, RestMapper, TypeRef};
use crate::k8s::kinds::{CONFIG_MAPS, CRDS, SECRETS};
use crate::k8s::{Error, Scope};
use crate::ownership::decide::query::selector;
use crate::ownership::decide::{CustomOwner, FieldValue, OwnerState, Target, helm, usage};

/// Pod, ReplicaSet, Deployment, and an operator's kinds above. A cycle of controllers ends here.
const MAX_CONTROLLERS: usize = 8;

/// The owner, or the answer to give without one.
type Found<T> = Result<T, OwnerState>;

impl OwnerLookup {
    /// That a kind is not served can change a decision, so it is never taken from the cache.
    async fn resource(
        &self,
        name: &(impl Display + Sync),
        find: impl Fn(&RestMapper) -> Result<&Arc<Resource>, NotServed>,
    ) -> Found<Arc<Resource>> {
        if let Ok(resource) = find(&self.discovery.cached()) {
            return Ok(resource.clone());
        }
        let mapper = Box::pin(self.discovery.fresh()).await.map_err(|error| OwnerState::unknown(&error))?;
        find(&mapper).cloned().map_err(|why| OwnerState::unserved(name, why))
    }

    async fn read(&self, resource: &Arc<Resource>, namespace: &str, name: &str) -> Found<Arc<Meta>> {
        let found = self.meta(resource, namespace, name).await;
        found.map_err(|error| OwnerState::unknown(&error))?.ok_or(OwnerState::Absent)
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
    ) -> OwnerState {
        match self.resource(kind, find).await {
            Ok(resource) => self
                .read(&resource, namespace, name)
                .await
                .map_or_else(|answer| answer, |meta| OwnerState::object(&resource, &meta)),
            Err(answer) => answer,
        }
    }

    /// Reads the owner whole, to compare its fields.
    pub(super) async fn confirmed(
        &self,
        kind: &TypeRef,
        namespace: &str,
        name: &str,
        fields: &[FieldValue],
    ) -> OwnerState {
        let resource = match self.resource(&kind.group_kind(), |mapper| mapper.resolve(kind)).await {
            Ok(resource) => resource,
            Err(answer) => return answer,
        };
        match self.cluster.get::<Value>(resource.at(namespace, name)).await {
            Ok(owner) => owner.map_or(OwnerState::Absent, |owner| OwnerState::confirmed(&resource, &owner, fields)),
            Err(error) => OwnerState::unknown(&error),
        }
    }

    pub(super) async fn uninstalled(&self, owner: &CustomOwner) -> OwnerState {
        let kind = TypeRef::new(&owner.api_version, &owner.kind);
        let resource = match self.resource(&owner.kind, |mapper| mapper.resolve(&kind)).await {
            Ok(resource) => resource,
            Err(OwnerState::Unknown(failure)) if failure.not_installed => return owner.was_uninstalled(None),
            Err(answer) => return answer,
        };
        let read = async {
            let crd = self.meta(&CRDS, "", &resource.qualified()).await?;
            // The kinds of an aggregated API never had a CRD.
            let is_aggregated =
                crd.is_none() && self.cluster.aggregated_apis().await?.contains(&resource.api_version());
            Ok(if is_aggregated { OwnerState::Absent } else { owner.was_uninstalled(crd.as_deref()) })
        };
        read.await.unwrap_or_else(|error: Error| OwnerState::unknown(&error))
    }

    pub(super) async fn exact(&self, owner: &OwnerRef, namespace: &str) -> OwnerState {
        self.read_exact(owner, namespace)
            .await
            .map_or_else(|answer| answer, |(resource, meta)| OwnerState::object(&resource, &meta))
    }

    pub(super) async fn requester(&self, pod: &OwnerRef, namespace: &str, kind: &str) -> OwnerState {
        let mut next = pod.clone();
        for _ in 0..MAX_CONTROLLERS {
            match self.read_exact(&next, namespace).await {
                Ok((resource, meta)) if next.kind == kind => return OwnerState::object(&resource, &meta),
                Ok((_, meta)) => match meta.controller() {
                    Some(controller) => next = controller.clone(),
                    None => break,
                },
                Err(answer) => return answer,
            }
        }
        OwnerState::Absent
    }

    pub(super) async fn labelled(
        &self,
        kind: &TypeRef,
        namespace: &str,
        labels: &Labels,
        fields: &[FieldValue],
    ) -> OwnerState {
        let resource = match self.resource(&kind.group_kind(), |mapper| mapper.resolve(kind)).await {
            Ok(resource) => resource,
            Err(answer) => return answer,
        };
        let (scope, mut found) = (Scope::within(namespace).labelled(selector(labels)), Vec::new());
        let listed = if fields.is_empty() {
            self.cluster.each_meta(&resource, &scope, |meta| found.push(OwnerState::object(&resource, &meta))).await
        } else {
            let confirm = |owner: Value| found.push(OwnerState::confirmed(&resource, &owner, fields));
            self.cluster.each_object(&resource, &scope, confirm).await
        };
        // A live owner is preferred to one that is being deleted, and both to one with other fields.
        let rank = |answer: &OwnerState| match answer {
            OwnerState::Present(found) => u8::from(found.deletion().is_some()),
            _ => 2,
        };
        listed.map_or_else(
            |error| OwnerState::unknown(&error),
            |()| found.into_iter().min_by_key(rank).unwrap_or(OwnerState::Absent),
        )
    }

    pub(super) async fn helm_release(&self, namespace: &str, name: &str) -> OwnerState {
        let scope = Scope::within(namespace).labelled(format!("{},name={name}", helm::RECORD_SELECTOR));
        match tokio::try_join!(self.cluster.metas(&SECRETS, &scope), self.cluster.metas(&CONFIG_MAPS, &scope)) {
            // Each storage driver counts its own versions.
            Ok((secrets, config_maps)) => match helm::release(name, &secrets) {
                OwnerState::Absent => helm::release(name, &config_maps),
                answer => answer,
            },
            Err(error) => OwnerState::unknown(&error),
        }
    }

    pub(super) async fn running(&self, object: &Target) -> OwnerState {
        let resource = match self.resource(&object.kind, |mapper| mapper.preferred(&object.kind)).await {
            Ok(resource) => resource,
            Err(answer) => return answer,
        };
        match self.cluster.get::<Value>(resource.at(&object.namespace, &object.name)).await {
            Ok(Some(whole)) if !usage::has_finished(&whole) => {
                OwnerState::present(&format!("the {}", object.kind.kind))
            }
            Ok(_) => OwnerState::Absent,
            Err(error) => OwnerState::unknown(&error),
        }
    }
}
