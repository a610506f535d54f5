//! A webhook as one value: its route, its registration and its handler.

use std::sync::Arc;

use axum::response::Response;
use futures::FutureExt;
use futures::future::BoxFuture;
use serde::de::DeserializeOwned;
use tokio::runtime::Handle;
use tokio_util::task::AbortOnDropHandle;

use super::protocol::ReviewCall;
use super::review::{AdmissionResponse, Review};
use super::route::Route;
use super::webhook_config::WebhookConfig;
use crate::api::Resource;
use crate::k8s::kinds::{MUTATING, VALIDATING};
use crate::k8s::{Cluster, Error, Result};

/// Which of the two webhook configurations a webhook is in.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum AdmissionPhase {
    Mutating,
    Validating,
}

type Handler = dyn for<'a> Fn(ReviewCall<'a>) -> BoxFuture<'a, Response> + Send + Sync;

pub struct Webhook {
    pub phase: AdmissionPhase,
    pub(super) route: Route,
    pub(super) configs: Box<dyn Fn() -> Vec<WebhookConfig> + Send + Sync>,
    pub(super) handler: Box<Handler>,
}

impl Webhook {
    /// `configs` says which requests the API server sends to `handler`. It is called again whenever the rules or the
    /// cluster's kinds change. A route with no configs is still served: a leader of another version may register it.
    pub fn new<C, O, F>(
        phase: AdmissionPhase,
        route: Route,
        context: &Arc<C>,
        configs: fn(&C) -> Vec<WebhookConfig>,
        handler: impl Fn(Arc<C>, Review<O>) -> F + Copy + Send + Sync + 'static,
    ) -> Self
    where
        C: Send + Sync + 'static,
        O: DeserializeOwned + Send + 'static,
        F: Future<Output = Result<AdmissionResponse>> + Send + 'static,
    {
        let (for_configs, for_handler) = (context.clone(), context.clone());
        Self {
            phase,
            route,
            configs: Box::new(move || configs(&for_configs)),
            handler: Box::new(move |call| {
                let context = for_handler.clone();
                call.answer(move |review| handler(context, review)).boxed()
            }),
        }
    }
}

/// The main thread and its client, for a handler's long lists. On the review thread they would delay all other reviews.
#[derive(Clone)]
pub struct Background {
    pub runtime: Handle,
    pub cluster: Cluster,
}

impl Background {
    /// The work stops if the review is given up.
    pub async fn run<T: Send + 'static>(&self, work: impl Future<Output = Result<T>> + Send + 'static) -> Result<T> {
        AbortOnDropHandle::new(self.runtime.spawn(work)).await.map_err(|_| Error::PANICKED)?
    }
}

impl AdmissionPhase {
    /// The kind of configuration that holds such webhooks.
    pub fn resource(self) -> &'static Resource {
        if self == Self::Mutating { &MUTATING } else { &VALIDATING }
    }
}
