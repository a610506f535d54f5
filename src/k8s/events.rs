//! Events, for those who can read a namespace but not Orderly's own kinds.

use jiff::Timestamp;
use serde_json::json;

use super::kinds::EVENTS;
use super::{Cluster, Result};
use crate::api::{Meta, PartialObjectMetadata, Resource, keys};
use crate::util::text;

#[derive(Clone, Copy)]
pub struct Event<'a> {
    pub resource: &'a Resource,
    pub object: &'a Meta,
    pub is_warning: bool,
    pub reason: &'a str,
    pub message: &'a str,
}

impl Cluster {
    /// A Namespace's events go inside it. Those of other cluster-scoped objects go to `default`, as is the custom.
    pub async fn publish(&self, event: Event<'_>) -> Result<()> {
        let home = if event.resource.kind.is("", "Namespace") { &event.object.name } else { &event.object.namespace };
        self.publish_in(event, home).await
    }

    /// As `publish`, but in `fallback` if the object's own namespace is Terminating or gone and so rejects Events.
    pub async fn publish_or_in(&self, event: Event<'_>, fallback: &str) -> Result<()> {
        match self.publish(event).await {
            Err(_) => self.publish_in(event, fallback).await,
            published => published,
        }
    }

    async fn publish_in(&self, event: Event<'_>, home: &str) -> Result<()> {
        let Event { resource, object, .. } = event;
        let now = Timestamp::now().strftime("%FT%TZ").to_string();
        let body = json!({
            "apiVersion": "v1",
            "kind": "Event",
            "metadata": {"generateName": "orderly-"},
            "involvedObject": {"apiVersion": resource.api_version(), "kind": resource.kind.kind, "namespace": home, "name": object.name, "uid": object.uid},
            "type": if event.is_warning { "Warning" } else { "Normal" },
            "reason": event.reason,
            "message": text::excerpt(event.message, 1000),
            "source": {"component": keys::ORDERLY},
            "firstTimestamp": now,
            "lastTimestamp": now,
            "count": 1,
        });
        let namespace = if home.is_empty() { "default" } else { home };
        self.create::<PartialObjectMetadata>(&EVENTS, namespace, &body).await.map(drop)
    }
}
