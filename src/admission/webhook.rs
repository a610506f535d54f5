//! A webhook as one value: its route, the requests that it matches, and its handler.

use std::sync::Arc;

use axum::response::Response;
use futures::FutureExt;
use futures::future::BoxFuture;
use serde::de::DeserializeOwned;

use super::protocol::ReviewCall;
use super::review::{AdmissionResponse, Review};
use super::route::Route;
use super::webhook_config::WebhookConfig;
use crate::k8s::Result;

type Handler = dyn for<'a> Fn(ReviewCall<'a>) -> BoxFuture<'a, Response> + Send + Sync;
type Answer<O> = Box<dyn FnOnce(Review<O>) -> BoxFuture<'static, Result<AdmissionResponse>> + Send>;

pub struct Webhook {
    pub route: Route,
    pub(super) configs: Box<dyn Fn() -> Vec<WebhookConfig> + Send + Sync>,
    pub(super) handler: Box<Handler>,
}

impl Webhook {
    /// `matches` says which requests the API server sends to `handler`. It is called again whenever the rules or the
    /// cluster's kinds change. A route that matches nothing is still served: a leader with other flags may register it.
    pub fn new<C, M, O, F>(
        route: Route,
        context: &Arc<C>,
        matches: fn(&C) -> M,
        handler: fn(Arc<C>, Review<O>) -> F,
    ) -> Self
    where
        C: Send + Sync + 'static,
        M: IntoIterator<Item = WebhookConfig> + 'static,
        O: DeserializeOwned + Send + 'static,
        F: Future<Output = Result<AdmissionResponse>> + Send + 'static,
    {
        let (for_configs, for_handler) = (context.clone(), context.clone());
        Self {
            route,
            configs: Box::new(move || Vec::from_iter(matches(&for_configs))),
            handler: Box::new(move |call| {
                let context = for_handler.clone();
                // Boxed, so that the protocol is not compiled once for each handler.
                call.answer(Box::new(move |review| handler(context, review).boxed()) as Answer<O>).boxed()
            }),
        }
    }
}
