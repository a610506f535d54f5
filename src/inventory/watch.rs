//! Watches. They only trigger reconciles; every deletion is based on a live read.

use std::fmt::Debug;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::{self, BoxStream};
use kube::api::{Api, ApiResource, DynamicObject, PartialObjectMeta};
use kube::runtime::watcher;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::list::trimmed;
use super::scope::Scope;
use crate::api::{Meta, Resource};
use crate::k8s::Cluster;
use crate::util::duration;

/// Smaller than a list's page: it is held twice while it is decoded, and sets the server's peak memory.
const PAGE: u32 = 200;

/// As kube's `watcher::Event`, but a listed object is an `Apply` too.
pub enum Event<T> {
    /// A list begins. An object that is not applied again before `InitDone` was deleted while the watch was broken.
    Init,
    Apply(T),
    Delete(T),
    InitDone,
}

impl<T> Event<T> {
    pub fn as_ref(&self) -> Event<&T> {
        match self {
            Self::Init => Event::Init,
            Self::Apply(object) => Event::Apply(object),
            Self::Delete(object) => Event::Delete(object),
            Self::InitDone => Event::InitDone,
        }
    }

    pub fn map<U>(self, convert: impl FnOnce(T) -> U) -> Event<U> {
        match self {
            Self::Init => Event::Init,
            Self::Apply(object) => Event::Apply(convert(object)),
            Self::Delete(object) => Event::Delete(convert(object)),
            Self::InitDone => Event::InitDone,
        }
    }
}

impl Cluster {
    pub fn watch_metas(&self, resource: &Resource, scope: &Scope) -> BoxStream<'static, Event<Meta>> {
        self.watch_metas_for(resource, scope, None)
    }

    /// `seconds` is how long each request lasts.
    pub(super) fn watch_metas_for(
        &self,
        resource: &Resource,
        scope: &Scope,
        seconds: Option<u32>,
    ) -> BoxStream<'static, Event<Meta>> {
        self.watch(resource, scope, seconds, |object: PartialObjectMeta<DynamicObject>| object.metadata.into())
    }

    pub fn watch_objects(&self, resource: &Resource, scope: &Scope) -> BoxStream<'static, Event<Value>> {
        self.watch(resource, scope, None, |object: DynamicObject| trimmed(json!(object)))
    }

    pub(super) fn api<K>(&self, resource: &Resource, namespace: &str) -> Api<K>
    where
        K: kube::Resource<DynamicType = ApiResource, Scope = kube::core::DynamicResourceScope>,
    {
        let gvk = kube::api::GroupVersionKind::gvk(&resource.kind.group, &resource.version, &resource.kind.kind);
        let kind = ApiResource::from_gvk_with_plural(&gvk, &resource.plural);
        match namespace {
            "" => Api::all_with(self.client.clone(), &kind),
            namespace => Api::namespaced_with(self.client.clone(), namespace, &kind),
        }
    }

    fn watch<K, T>(
        &self,
        resource: &Resource,
        scope: &Scope,
        timeout: Option<u32>,
        convert: fn(K) -> T,
    ) -> BoxStream<'static, Event<T>>
    where
        K: kube::Resource<DynamicType = ApiResource, Scope = kube::core::DynamicResourceScope>,
        K: Clone + Debug + DeserializeOwned + Send + 'static,
        T: Send + 'static,
    {
        let api: Api<K> = self.api(resource, &scope.namespace);
        let given = |selector: &String| Some(selector.clone()).filter(|selector| !selector.is_empty());
        let config = watcher::Config {
            label_selector: given(&scope.labels),
            field_selector: given(&scope.fields),
            timeout,
            ..watcher::Config::default()
        };
        // kube's `backoff` starts over at the `Init` that precedes each failed list.
        let (name, mut failures) = (resource.qualified(), 0_u32);
        let handle = move |event: watcher::Result<watcher::Event<K>>| {
            failures = match &event {
                Err(_) => failures + 1,
                Ok(watcher::Event::Init) => failures,
                Ok(_) => 0,
            };
            if let Some(error) = event.as_ref().err().filter(|_| failures.is_power_of_two()) {
                tracing::warn!(resource = name, cause = describe(error), "a watch failed, and is tried again");
            }
            let pause = duration::backoff(failures, Duration::from_millis(200), Duration::from_secs(10));
            async move {
                match event {
                    Ok(watcher::Event::Init) => Some(Event::Init),
                    Ok(watcher::Event::InitApply(object) | watcher::Event::Apply(object)) => {
                        Some(Event::Apply(convert(object)))
                    }
                    Ok(watcher::Event::Delete(object)) => Some(Event::Delete(convert(object))),
                    Ok(watcher::Event::InitDone) => Some(Event::InitDone),
                    Err(_) => {
                        tokio::time::sleep(pause).await;
                        None
                    }
                }
            }
        };
        let (config, restarts) = (config.page_size(PAGE), self.restarts.clone());
        let start = move || {
            let mut restart = restarts.subscribe();
            watcher::watcher(api.clone(), config.clone()).take_until(async move { restart.changed().await })
        };
        stream::repeat_with(start).flatten().filter_map(handle).boxed()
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
