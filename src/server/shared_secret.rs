//! A Secret that all replicas share. Any of them may write it, and the resource version settles who did.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use crate::api::keys;
use crate::cluster::kinds::SECRETS;
use crate::cluster::watch::{Mirror, Scope};
use crate::cluster::{Cluster, Result};

pub type Fields = BTreeMap<String, String>;

pub struct SharedSecret {
    cluster: Cluster,
    namespace: String,
    name: &'static str,
    mirror: Mirror,
    /// As last read or written. Null if there is none.
    object: Value,
}

impl SharedSecret {
    pub async fn open(cluster: &Cluster, namespace: &str, name: &'static str) -> Result<Self> {
        let mirror = cluster.mirror(&SECRETS, &Scope::within(namespace).named(name));
        let mut secret =
            Self { cluster: cluster.clone(), namespace: namespace.to_owned(), name, mirror, object: Value::Null };
        secret.reload().await?;
        Ok(secret)
    }

    async fn reload(&mut self) -> Result<()> {
        self.object = self.cluster.get(SECRETS.at(&self.namespace, self.name)).await?.unwrap_or_default();
        Ok(())
    }

    /// Waits for a change, but no longer than `limit`.
    pub async fn wait(&mut self, limit: std::time::Duration) -> Result<()> {
        match tokio::time::timeout(limit, self.mirror.changed()).await {
            // Read live: the watch may be behind what this replica itself has written.
            Ok(Ok(())) => self.reload().await.inspect_err(|_| self.mirror.mark_changed()),
            _ => Ok(()),
        }
    }

    pub fn fields(&self) -> Fields {
        let decode = |(key, value): (&String, &Value)| {
            Some((key.clone(), String::from_utf8(STANDARD.decode(value.as_str()?).ok()?).ok()?))
        };
        self.object["data"].as_object().into_iter().flatten().filter_map(decode).collect()
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.object["metadata"]["annotations"][key].as_str()
    }

    /// If another replica was first, its version is loaded instead.
    pub async fn store(&mut self, fields: &Fields, annotation: Option<(&str, String)>) -> Result<()> {
        let is_new = self.object.is_null();
        let blank = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": self.name, "labels": {"app.kubernetes.io/managed-by": keys::ORDERLY}}});
        let mut object = if is_new { blank } else { self.object.clone() };
        object["data"] = fields.iter().map(|(key, value)| (key.clone(), STANDARD.encode(value))).collect();
        if let Some((key, value)) = annotation {
            object["metadata"]["annotations"][key] = value.into();
        }
        let at = SECRETS.at(&self.namespace, self.name);
        match if is_new {
            self.cluster.create(&SECRETS, &self.namespace, &object).await
        } else {
            self.cluster.replace(at, &object).await
        } {
            Ok(stored) => self.object = stored,
            Err(error) if error.is_conflict() || (!is_new && error.is_outdated()) => self.reload().await?,
            Err(error) => return Err(error),
        }
        Ok(())
    }
}
