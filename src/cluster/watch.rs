//! Watches. They say when to look again; no deletion rests on one.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::BoxStream;
use kube::api::{Api, ApiResource, DynamicObject, PartialObjectMeta};
use kube::runtime::watcher::{self, Event};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::sync::watch;

use super::Cluster;
use super::read::trimmed;
use crate::api::meta::Meta;
use crate::decide::duration;
use crate::decide::resource::Resource;

/// Smaller than a list's page: it is held twice while it is decoded, and sets the server's peak memory.
const PAGE: u32 = 200;

/// Which objects of a kind. An empty field does not narrow.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Scope {
    pub namespace: String,
    pub labels: String,
    pub fields: String,
}

impl Scope {
    pub fn all() -> Self {
        Self::default()
    }

    pub fn within(namespace: &str) -> Self {
        Self { namespace: namespace.to_owned(), ..Self::default() }
    }

    pub fn labelled(self, selector: impl Into<String>) -> Self {
        Self { labels: selector.into(), ..self }
    }

    pub fn with_fields(self, selector: impl Into<String>) -> Self {
        Self { fields: selector.into(), ..self }
    }

    pub fn named(self, name: &str) -> Self {
        self.with_fields(format!("metadata.name={name}"))
    }
}

pub enum Change<T> {
    /// A list begins. Whatever is not `Seen` again before `Listed` went while the watch was broken.
    Listing,
    Seen(T),
    Gone(T),
    Listed,
}

impl<T> Change<T> {
    pub fn map<U>(self, convert: impl FnOnce(T) -> U) -> Change<U> {
        match self {
            Self::Listing => Change::Listing,
            Self::Seen(object) => Change::Seen(convert(object)),
            Self::Gone(object) => Change::Gone(convert(object)),
            Self::Listed => Change::Listed,
        }
    }
}

/// The watched objects by name, and None until they have been listed.
pub type Mirror = watch::Receiver<Option<BTreeMap<String, Value>>>;

impl Cluster {
    pub fn watch_metas(&self, resource: &Resource, scope: &Scope) -> BoxStream<'static, Change<Meta>> {
        self.watch(resource, scope, |object: PartialObjectMeta<DynamicObject>| object.metadata.into())
    }

    pub fn watch_objects(&self, resource: &Resource, scope: &Scope) -> BoxStream<'static, Change<Value>> {
        self.watch(resource, scope, |object: DynamicObject| trimmed(json!(object)))
    }

    /// Kept up to date until the last clone is dropped. For the few objects that are Orderly's own.
    pub fn mirror(&self, resource: &Resource, scope: &Scope) -> Mirror {
        let (sender, mirror) = watch::channel(None);
        let mut changes = self.watch_objects(resource, scope);
        let name = |object: &Value| object["metadata"]["name"].as_str().unwrap_or_default().to_owned();
        tokio::spawn(async move {
            let mut listing: Option<BTreeMap<String, Value>> = None;
            while let Some(change) = tokio::select! { change = changes.next() => change, () = sender.closed() => None }
            {
                match (change, &mut listing) {
                    (Change::Listing, _) => listing = Some(BTreeMap::new()),
                    (Change::Seen(object), Some(listing)) => drop(listing.insert(name(&object), object)),
                    (Change::Listed, _) => drop(sender.send_replace(listing.take())),
                    (Change::Seen(object), None) => {
                        sender.send_modify(|all| drop(all.get_or_insert_default().insert(name(&object), object)));
                    }
                    (Change::Gone(object), _) => {
                        sender.send_modify(|all| drop(all.get_or_insert_default().remove(&name(&object))));
                    }
                }
            }
        });
        mirror
    }

    fn watch<K, T>(&self, resource: &Resource, scope: &Scope, convert: fn(K) -> T) -> BoxStream<'static, Change<T>>
    where
        K: kube::Resource<DynamicType = ApiResource, Scope = kube::core::DynamicResourceScope>,
        K: Clone + Debug + DeserializeOwned + Send + 'static,
        T: Send + 'static,
    {
        let gvk = kube::api::GroupVersionKind::gvk(&resource.kind.group, &resource.version, &resource.kind.kind);
        let kind = ApiResource::from_gvk_with_plural(&gvk, &resource.plural);
        let api: Api<K> = match scope.namespace.as_str() {
            "" => Api::all_with(self.client.clone(), &kind),
            namespace => Api::namespaced_with(self.client.clone(), namespace, &kind),
        };
        let given = |selector: &String| Some(selector.clone()).filter(|selector| !selector.is_empty());
        let config = watcher::Config {
            label_selector: given(&scope.labels),
            field_selector: given(&scope.fields),
            ..watcher::Config::default()
        };
        let (name, mut failures) = (resource.qualified(), 0_u32);
        let handle = move |event: watcher::Result<Event<K>>| {
            failures = match &event {
                Err(_) => failures + 1,
                Ok(Event::Init) => failures,
                Ok(_) => 0,
            };
            if let Some(error) = event.as_ref().err().filter(|_| failures.is_power_of_two()) {
                tracing::warn!(resource = name, cause = describe(error), "a watch failed, and is tried again");
            }
            let pause = duration::backoff(failures, Duration::from_millis(200), Duration::from_secs(10));
            async move {
                match event {
                    Ok(Event::Init) => Some(Change::Listing),
                    Ok(Event::InitApply(object) | Event::Apply(object)) => Some(Change::Seen(convert(object))),
                    Ok(Event::Delete(object)) => Some(Change::Gone(convert(object))),
                    Ok(Event::InitDone) => Some(Change::Listed),
                    Err(_) => {
                        tokio::time::sleep(pause).await;
                        None
                    }
                }
            }
        };
        watcher::watcher(api, config.page_size(PAGE)).filter_map(handle).boxed()
    }
}

/// A decoding error can quote the object, so only the API server's own words are passed on.
fn describe(error: &watcher::Error) -> String {
    use watcher::Error::{InitialListFailed, WatchError, WatchFailed, WatchStartFailed};
    match error {
        WatchError(status)
        | InitialListFailed(kube::Error::Api(status))
        | WatchStartFailed(kube::Error::Api(status)) => status.message.clone(),
        InitialListFailed(kube::Error::SerdeError(_)) | WatchFailed(kube::Error::SerdeError(_)) => {
            "an object cannot be decoded".to_owned()
        }
        _ => "the connection to the API server failed".to_owned(),
    }
}
