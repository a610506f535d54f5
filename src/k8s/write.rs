//! Writes. Each DELETE and each patch is bound to the object that was read, by its UID or its resource version.

use http::Method;
use json_patch::Patch;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{DeleteOptions, Preconditions};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::client::{Call, Cluster, ObjectRef};
use super::kinds::NAMESPACES;
use super::read::{JSON, METADATA};
use crate::api::error::{Error, Result};
use crate::api::{Meta, PartialObjectMetadata, Propagation, Resource, User, keys};

const MERGE_PATCH: &str = "application/merge-patch+json";
const CONFLICT_TRIES: u32 = 10;

/// Retries a read-modify-write after a conflict. `attempt` is passed true on the first try.
pub async fn retry_on_conflict<T, F: Future<Output = Result<T>>>(attempt: impl Fn(bool) -> F) -> Result<T> {
    let mut tries = 1;
    loop {
        match attempt(tries == 1).await {
            Err(error) if error.is_stale_write() && tries < CONFLICT_TRIES => tries += 1,
            result => return result,
        }
    }
}

/// A DELETE. It always has the object's UID as a precondition.
#[derive(Clone)]
pub struct Deletion<'a> {
    at: ObjectRef<'a>,
    options: DeleteOptions,
    user: Option<&'a User>,
}

impl<'a> Deletion<'a> {
    /// With no propagation policy, the object's finalizers and its kind decide. A Job then leaves its Pods behind.
    pub fn of(resource: &'a Resource, object: &'a Meta, propagation: impl Into<Option<Propagation>>) -> Self {
        let options = DeleteOptions {
            api_version: Some("v1".to_owned()),
            kind: Some("DeleteOptions".to_owned()),
            propagation_policy: propagation.into().map(|policy| format!("{policy:?}")),
            preconditions: Some(Preconditions { uid: Some(object.uid.clone()), resource_version: None }),
            ..DeleteOptions::default()
        };
        Self { at: resource.at(&object.namespace, &object.name), options, user: None }
    }

    /// Fails if anything about the object has changed since it was read.
    pub fn if_version(mut self, resource_version: Option<&str>) -> Self {
        self.options.preconditions.get_or_insert_default().resource_version = resource_version.map(str::to_owned);
        self
    }

    /// Sent in the body: when a DELETE has a body, the API server ignores `?dryRun` and really deletes.
    pub fn dry_run(mut self) -> Self {
        self.options.dry_run = Some(vec!["All".to_owned()]);
        self
    }

    pub fn on_behalf_of(self, user: &'a User) -> Self {
        Self { user: Some(user), ..self }
    }
}

impl Cluster {
    pub async fn delete(&self, deletion: Deletion<'_>) -> Result<()> {
        if deletion.options.preconditions.iter().flat_map(|given| &given.uid).all(String::is_empty) {
            return Err(Error::Impossible("nothing is deleted without its UID"));
        }
        let call = Call::new(Method::DELETE, deletion.at.path()?, METADATA).body(JSON, &deletion.options)?;
        let call = match deletion.user {
            Some(user) => call.impersonating(&user.for_impersonation())?,
            None => call,
        };
        self.send(&call).await.map(drop)
    }

    pub async fn create<T: DeserializeOwned>(
        &self,
        resource: &Resource,
        namespace: &str,
        object: &impl Serialize,
    ) -> Result<T> {
        self.send(&Call::new(Method::POST, resource.path(namespace), JSON).body(JSON, object)?).await?.json()
    }

    pub async fn create_dry_run(&self, resource: &Resource, namespace: &str, object: &Value) -> Result<()> {
        let path = format!("{}?dryRun=All", resource.path(namespace));
        self.send(&Call::new(Method::POST, path, METADATA).body(JSON, object)?).await.map(drop)
    }

    /// Only for Orderly's own Lease and Secrets, read whole so that no field is lost.
    pub async fn replace<T: Serialize + DeserializeOwned>(&self, at: ObjectRef<'_>, object: &T) -> Result<T> {
        self.send(&Call::new(Method::PUT, at.path()?, JSON).body(JSON, object)?).await?.json()
    }

    /// Fails with a conflict unless the object is still exactly as it was read.
    pub async fn patch(&self, resource: &Resource, object: &Meta, patch: &Patch) -> Result<Meta> {
        let guard = json!({"op": "replace", "path": "/metadata/resourceVersion", "value": object.resource_version});
        let operations: Vec<Value> =
            std::iter::once(guard).chain(patch.0.iter().map(|operation| json!(operation))).collect();
        let call = Call::new(Method::PATCH, resource.at(&object.namespace, &object.name).path()?, METADATA);
        let call = call.body("application/json-patch+json", &operations)?;
        Ok(self.send(&call).await?.json::<PartialObjectMetadata>()?.metadata)
    }

    /// As `patch`, with a merge patch.
    pub async fn merge<T: DeserializeOwned>(&self, at: ObjectRef<'_>, version: &str, patch: Value) -> Result<T> {
        self.merge_path(at.path()?, JSON, version, patch).await
    }

    /// As `merge`, for an object whose other fields must not be read.
    pub async fn merge_metadata(&self, at: ObjectRef<'_>, resource_version: &str, patch: Value) -> Result<()> {
        self.merged_metadata(at, resource_version, patch).await.map(drop)
    }

    /// The same, and gives the metadata as it was stored.
    pub async fn merged_metadata(&self, at: ObjectRef<'_>, resource_version: &str, patch: Value) -> Result<Meta> {
        Ok(self.merge_path::<PartialObjectMetadata>(at.path()?, METADATA, resource_version, patch).await?.metadata)
    }

    /// Empty lists and absent values clear their fields.
    pub async fn set_status(&self, at: ObjectRef<'_>, resource_version: &str, status: &impl Serialize) -> Result<()> {
        let mut status = json!(status);
        let fields = status.as_object_mut().into_iter().flat_map(serde_json::Map::values_mut);
        fields.filter(|field| field.as_array().is_some_and(Vec::is_empty)).for_each(|field| *field = Value::Null);
        let (path, patch) = (format!("{}/status", at.path()?), json!({"status": status}));
        self.merge_path::<PartialObjectMetadata>(path, METADATA, resource_version, patch).await.map(drop)
    }

    /// Writes the statuses of cluster-scoped objects. A conflict is no failure: the edit that caused it triggers another reconcile.
    pub async fn set_statuses(&self, resource: &Resource, updates: &[(Meta, impl Serialize)]) -> Result<()> {
        let mut outcome = Ok(());
        for (meta, status) in updates {
            let result = self.set_status(resource.named(&meta.name), &meta.resource_version, status).await;
            if let Some(error) = result.err().filter(|error| !error.is_stale_write()) {
                tracing::warn!(%error, kind = resource.kind.kind, name = meta.name, "cannot write a status");
                outcome = Err(error);
            }
        }
        outcome
    }

    async fn merge_path<T: DeserializeOwned>(
        &self,
        path: String,
        accept: &'static str,
        resource_version: &str,
        mut patch: Value,
    ) -> Result<T> {
        json_patch::merge(&mut patch, &json!({"metadata": {"resourceVersion": resource_version}}));
        self.send(&Call::new(Method::PATCH, path, accept).body(MERGE_PATCH, &patch)?).await?.json()
    }

    /// A dry run of a patch that changes nothing, to learn whether the object can be updated at all.
    pub async fn probe_update(&self, at: ObjectRef<'_>) -> Result<()> {
        let call = Call::new(Method::PATCH, format!("{}?dryRun=All", at.path()?), METADATA);
        self.send(&call.body(MERGE_PATCH, &json!({}))?).await.map(drop)
    }

    /// Server-side apply, taking over the fields given and leaving all others.
    pub async fn apply(&self, at: ObjectRef<'_>, object: &Value) -> Result<Meta> {
        let path = format!("{}?fieldManager={}&force=true", at.path()?, keys::ORDERLY);
        let call = Call::new(Method::PATCH, path, METADATA).body("application/apply-patch+yaml", object)?;
        Ok(self.send(&call).await?.json::<PartialObjectMetadata>()?.metadata)
    }

    /// Sets or removes the draining label, which the webhook with `failurePolicy: Fail` selects.
    pub async fn set_latch(&self, namespace: &Meta, is_on: bool) -> Result<()> {
        let patch = json!({"metadata": {"labels": {keys::DRAINING: is_on.then_some("true")}}});
        self.merge_metadata(NAMESPACES.named(&namespace.name), &namespace.resource_version, patch).await
    }

    /// Removes these finalizers from the object with this UID, if it is being deleted. On success they are gone.
    pub async fn remove_finalizers(&self, resource: &Resource, object: &Meta, finalizers: &[String]) -> Result<()> {
        let at = resource.at(&object.namespace, &object.name);
        // Read again, since a busy operator may have updated the object many times since it was listed.
        let Some(live) = self.meta(at).await?.filter(|live| live.uid == object.uid) else { return Ok(()) };
        if !live.is_deleting() {
            return Err(Error::Impossible("the object is not being deleted"));
        }
        let kept: Vec<&String> = live.finalizers.iter().filter(|name| !finalizers.contains(name)).collect();
        self.merge_metadata(at, &live.resource_version, json!({"metadata": {"finalizers": kept}})).await?;
        // A mutating webhook can put a finalizer back, and the response to removing the last one shows the old object.
        let after = self.meta(at).await?.filter(|after| after.uid == object.uid);
        if after.is_some_and(|after| after.finalizers.iter().any(|name| finalizers.contains(name))) {
            return Err(Error::Impossible("something put the finalizer back"));
        }
        Ok(())
    }
}
