//! A Secret that all replicas share. Any of them may write it, and the resource version detects conflicts.

use std::collections::BTreeMap;

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kube::api::ObjectMeta;

use crate::api::{PartialObjectMetadata, keys};
use crate::inventory::{Scope, Store};
use crate::k8s::kinds::SECRETS;
use crate::k8s::{Cluster, Result};

pub type Fields = BTreeMap<String, String>;

pub struct SharedSecret {
    cluster: Cluster,
    namespace: String,
    name: &'static str,
    store: Store<PartialObjectMetadata>,
    /// As last read or written. None if the Secret does not exist.
    object: Option<Secret>,
}

impl SharedSecret {
    pub async fn open(cluster: &Cluster, namespace: &str, name: &'static str) -> Result<Self> {
        let store = cluster.reflect(&SECRETS, &Scope::within(namespace).named(name));
        let mut secret = Self { cluster: cluster.clone(), namespace: namespace.to_owned(), name, store, object: None };
        secret.reload().await?;
        Ok(secret)
    }

    async fn reload(&mut self) -> Result<()> {
        self.object = self.cluster.get(SECRETS.at(&self.namespace, self.name)).await?;
        Ok(())
    }

    /// Waits for a change, but no longer than `limit`.
    pub async fn wait(&mut self, limit: std::time::Duration) -> Result<()> {
        match tokio::time::timeout(limit, self.store.changed()).await {
            // Read live: the watch may be behind what this replica itself has written.
            Ok(Ok(())) => self.reload().await.inspect_err(|_| self.store.mark_changed()),
            _ => Ok(()),
        }
    }

    pub fn fields(&self) -> Fields {
        let data = self.object.iter().flat_map(|secret| secret.data.iter().flatten());
        data.filter_map(|(key, value)| Some((key.clone(), String::from_utf8(value.0.clone()).ok()?))).collect()
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.object.as_ref()?.metadata.annotations.as_ref()?.get(key).map(String::as_str)
    }

    /// If another replica was first, its version is loaded instead.
    pub async fn store(&mut self, fields: &Fields, annotation: Option<(&str, String)>) -> Result<()> {
        let is_new = self.object.is_none();
        let labels = Some([("app.kubernetes.io/managed-by".to_owned(), keys::ORDERLY.to_owned())].into());
        let metadata = ObjectMeta { name: Some(self.name.to_owned()), labels, ..ObjectMeta::default() };
        let mut object = self.object.clone().unwrap_or(Secret { metadata, ..Secret::default() });
        object.data = Some(fields.iter().map(|(key, value)| (key.clone(), ByteString(value.clone().into()))).collect());
        let annotations = object.metadata.annotations.get_or_insert_default();
        annotations.extend(annotation.map(|(key, value)| (key.to_owned(), value)));
        let at = SECRETS.at(&self.namespace, self.name);
        match if is_new {
            self.cluster.create(&SECRETS, &self.namespace, &object).await
        } else {
            self.cluster.replace(at, &object).await
        } {
            Ok(stored) => self.object = Some(stored),
            Err(error) if error.is_conflict() || (!is_new && error.is_stale_write()) => self.reload().await?,
            Err(error) => return Err(error),
        }
        Ok(())
    }
}
