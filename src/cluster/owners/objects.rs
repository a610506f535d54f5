//! Owners that are Kubernetes objects.

use std::fmt::Display;
use std::sync::Arc;

use serde_json::Value;

use super::Owners;
use crate::api::meta::{Labels, Meta, OwnerRef};
use crate::api::rule::TypeRef;
use crate::cluster::kinds::{CONFIG_MAPS, SECRETS};
use crate::cluster::watch::Scope;
use crate::decide::catalog::{Catalog, Unserved};
use crate::decide::ownership::question::{Answer, Target, selector};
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
        let found = self.reads.meta(&self.cluster, resource, namespace, name).await;
        found.map_err(|error| Answer::unknown(&error))?.ok_or(Answer::Absent)
    }

    async fn read_exact(&self, owner: &OwnerRef, namespace: &str) -> Found<(Arc<Resource>, Arc<Meta>)> {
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

    pub(super) async fn labelled(&self, kind: &TypeRef, namespace: &str, labels: &Labels) -> Answer {
        let resource = match self.resource(&kind.group_kind(), |catalog| catalog.resolve(kind)).await {
            Ok(resource) => resource,
            Err(answer) => return answer,
        };
        match self.cluster.metas(&resource, &Scope::within(namespace).labelled(selector(labels))).await {
            Ok(found) => found
                .iter()
                .min_by_key(|meta| meta.is_deleting())
                .map_or(Answer::Absent, |meta| Answer::object(&resource, meta)),
            Err(error) => Answer::unknown(&error),
        }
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
