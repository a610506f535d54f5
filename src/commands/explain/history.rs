//! The Events that Orderly left on an object. A tenant can read these, even once the object is gone.

use k8s_openapi::api::core::v1::Event;
use serde::Serialize;

use crate::api::{Resource, keys};
use crate::commands::common::output::Page;
use crate::inventory::Scope;
use crate::k8s::Cluster;
use crate::k8s::kinds::EVENTS;
use crate::util::duration;

const MAX_SHOWN: usize = 5;

#[derive(Serialize)]
pub struct Entry {
    at: jiff::Timestamp,
    pub reason: String,
    pub message: String,
}

/// The latest, oldest first. Empty if Events cannot be read.
pub async fn of(cluster: &Cluster, resource: &Resource, namespace: &str, name: &str) -> Vec<Entry> {
    let home = if resource.namespaced { namespace } else { "default" };
    let scope =
        Scope::within(home).with_fields(format!("source={},involvedObject.kind={}", keys::ORDERLY, resource.kind.kind));
    let events: Vec<Event> = cluster.list(&EVENTS, &scope).await.unwrap_or_default();
    let mut events: Vec<Event> =
        events.into_iter().filter(|event| event.involved_object.name.as_deref() == Some(name)).collect();
    // Times are to the second. Among equals, the API server's order of writing decides.
    events.sort_by_key(|event| {
        let version = event.metadata.resource_version.as_ref().and_then(|version| version.parse::<u64>().ok());
        (event.last_timestamp.clone(), version)
    });
    let entry =
        |event: Event| Some(Entry { at: event.last_timestamp?.0, reason: event.reason?, message: event.message? });
    events.split_off(events.len().saturating_sub(MAX_SHOWN)).into_iter().filter_map(entry).collect()
}

impl Entry {
    pub fn age(&self) -> String {
        duration::age(self.at, jiff::Timestamp::now())
    }
}

pub fn write(entries: &[Entry], page: &mut Page) {
    page.gap();
    page.table(
        ["AGE", "EVENT", "MESSAGE"],
        entries.iter().map(|entry| [entry.age(), entry.reason.clone(), entry.message.clone()]),
    );
}
