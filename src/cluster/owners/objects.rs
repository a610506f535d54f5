//! Owners that are Kubernetes objects.

use std::fmt::Display;
use std::sync::Arc;

use serde_json::Value;

use super::Owners;
use crate::api::meta::{Labels, Meta, OwnerRef};
use crate::api::rule::TypeRef;
use crate::cluster::Error;
use crate::cluster::kinds::{CONFIG_MAPS, CRDS, SECRETS};
use crate::cluster::watch::Scope;
use crate::decide::catalog::{Catalog, Unserved};
use crate::decide::ownership::question::{Answer, CustomOwner, FieldValue, Target, selector};
use crate::decide::ownership::{helm, usage};
use crate::decide::resource::Resource;

/// Pod, ReplicaSet, Deployment, and an operator's kinds above. A cycle of controllers ends here.
const MAX_CONTROLLERS: usize = 8;

/// The owner, or the answer to give without one.
type Found<T> = Result<T, Answer>;

impl Owners {
    /// That a kind is not served can change a decision, so it is never taken from the cache.
    async fn resource(
        &self,
        name: &(impl Display + Sync),
        find: impl Fn(&Catalog) -> Result<&Arc<Resource>, Unserved>,
    ) -> Found<Arc<Resource>> {
        if let Ok(resource) = find(&self.discovery.cached()) {
            return Ok(resource.clone());
        }
        let catalog = Box::pin(self.discovery.fresh()).await.map_err(|error| Answer::unknown(&error))?;
        find(&catalog).cloned().map_err(|why| Answer::unserved(name, why))
    }

    async fn read(&self, resource: &Arc<Resource>, namespace: &str, name: &str) -> Found<Arc<Meta>> {
        let found = self.meta(resource, namespace, name).await;
        found.map_err(|error| Answer::unknown(&error))?.ok_or(Answer::Absent)
    }

    pub(super) async fn read_exact(&self, owner: &OwnerRef, namespace: &str) -> Found<(Arc<Resource>, Arc<Meta>)> {
        let kind = TypeRef::new(&owner.api_version, &owner.kind);
        let resource = self.resource(&owner.kind, |catalog| catalog.resolve(&kind)).await?;
        let meta = self.read(&resource, namespace, &owner.name).await?;
        if meta.uid == owner.uid { Ok((resource, meta)) } else { Err(Answer::Absent) }
    }

    pub(super) async fn named(
        &self,
        kind: &(impl Display + Sync),
        find: impl Fn(&Catalog) -> Result<&Arc<Resource>, Unserved>,
        namespace: &str,
        name: &str,
    ) -> Answer {
        match self.resource(kind, find).await {
            Ok(resource) => self
                .read(&resource, namespace, name)
                .await
                .map_or_else(|answer| answer, |meta| Answer::object(&resource, &meta)),
            Err(answer) => answer,
        }
    }

    /// Reads the owner whole, to compare its fields.
    pub(super) async fn confirmed(&self, kind: &TypeRef, namespace: &str, name: &str, fields: &[FieldValue]) -> Answer {
        let resource = match self.resource(&kind.group_kind(), |catalog| catalog.resolve(kind)).await {
            Ok(resource) => resource,
            Err(answer) => return answer,
        };
        match self.cluster.get::<Value>(resource.at(namespace, name)).await {
            Ok(owner) => owner.map_or(Answer::Absent, |owner| Answer::confirmed(&resource, &owner, fields)),
            Err(error) => Answer::unknown(&error),
        }
    }

    pub(super) async fn uninstalled(&self, owner: &CustomOwner) -> Answer {
        let kind = TypeRef::new(&owner.api_version, &owner.kind);
        let resource = match self.resource(&owner.kind, |catalog| catalog.resolve(&kind)).await {
            Ok(resource) => resource,
            Err(Answer::Unknown(doubt)) if doubt.not_installed => return owner.was_uninstalled(None),
            Err(answer) => return answer,
        };
        let read = async {
            let crd = self.meta(&CRDS, "", &resource.qualified()).await?;
            // The kinds of an aggregated API never had a CRD.
            let is_aggregated =
                crd.is_none() && self.cluster.aggregated_apis().await?.contains(&resource.api_version());
            Ok(if is_aggregated { Answer::Absent } else { owner.was_uninstalled(crd.as_deref()) })
        };
        read.await.unwrap_or_else(|error: Error| Answer::unknown(&error))
    }

    pub(super) async fn exact(&self, owner: &OwnerRef, namespace: &str) -> Answer {
        self.read_exact(owner, namespace)
            .await
            .map_or_else(|answer| answer, |(resource, meta)| Answer::object(&resource, &meta))
    }

    pub(super) async fn requester(&self, pod: &OwnerRef, namespace: &str, kind: &str) -> Answer {
        let mut next = pod.clone();
        for _ in 0..MAX_CONTROLLERS {
            match self.read_exact(&next, namespace).await {
                Ok((resource, meta)) if next.kind == kind => return Answer::object(&resource, &meta),
                Ok((_, meta)) => match meta.controller() {
                    Some(controller) => next = controller.clone(),
                    None => break,
                },
                Err(answer) => return answer,
            }
        }
        Answer::Absent
    }

    pub(super) async fn labelled(
        &self,
        kind: &TypeRef,
        namespace: &str,
        labels: &Labels,
        fields: &[FieldValue],
    ) -> Answer {
        let resource = match self.resource(&kind.group_kind(), |catalog| catalog.resolve(kind)).await {
            Ok(resource) => resource,
            Err(answer) => return answer,
        };
        let (scope, mut found) = (Scope::within(namespace).labelled(selector(labels)), Vec::new());
        let listed = if fields.is_empty() {
            self.cluster.each_meta(&resource, &scope, |meta| found.push(Answer::object(&resource, &meta))).await
        } else {
            let confirm = |owner: Value| found.push(Answer::confirmed(&resource, &owner, fields));
            self.cluster.each_object(&resource, &scope, confirm).await
        };
        // A live owner is preferred to one that is being deleted, and both to one with other fields.
        let rank = |answer: &Answer| match answer {
            Answer::Present(found) => u8::from(found.deletion().is_some()),
            _ => 2,
        };
        listed.map_or_else(
            |error| Answer::unknown(&error),
            |()| found.into_iter().min_by_key(rank).unwrap_or(Answer::Absent),
        )
    }

    pub(super) async fn helm_release(&self, namespace: &str, name: &str) -> Answer {
        let scope = Scope::within(namespace).labelled(format!("{},name={name}", helm::RECORD_SELECTOR));
        match tokio::try_join!(self.cluster.metas(&SECRETS, &scope), self.cluster.metas(&CONFIG_MAPS, &scope)) {
            // Each storage driver counts its own versions.
            Ok((secrets, config_maps)) => match helm::release(name, &secrets) {
                Answer::Absent => helm::release(name, &config_maps),
                answer => answer,
            },
            Err(error) => Answer::unknown(&error),
        }
    }

    pub(super) async fn running(&self, object: &Target) -> Answer {
        let resource = match self.resource(&object.kind, |catalog| catalog.preferred(&object.kind)).await {
            Ok(resource) => resource,
            Err(answer) => return answer,
        };
        match self.cluster.get::<Value>(resource.at(&object.namespace, &object.name)).await {
            Ok(Some(whole)) if !usage::has_finished(&whole) => Answer::present(&format!("the {}", object.kind.kind)),
            Ok(_) => Answer::Absent,
            Err(error) => Answer::unknown(&error),
        }
    }
}
