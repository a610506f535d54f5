//! The admission protocol, and the serving and registering of webhooks. The handlers are in the features.

mod body_limiter;
mod data_filter;
mod protocol;
pub mod registration;
pub mod review;
pub mod route;
pub mod secret_path;
pub mod webhook;
pub mod webhook_config;

use std::sync::Arc;

use axum::Router;
use axum::response::IntoResponse;
use http::{Method, StatusCode};
use tokio::sync::watch;

use self::body_limiter::BodyLimiter;
use self::protocol::ReviewCall;
use self::secret_path::SecretPaths;

pub use self::review::{AdmissionResponse, Request, Review};
pub use self::route::{OnError, Route};
pub use self::webhook::{AdmissionPhase, Background, Webhook};
pub use self::webhook_config::WebhookConfig;

/// Marks a request from an address that may cause no side effect.
#[derive(Clone, Copy)]
pub struct Untrusted(pub std::net::IpAddr);

pub fn router(webhooks: Arc<[Webhook]>, secrets: watch::Receiver<SecretPaths>) -> Router {
    let shared = Arc::new((webhooks, secrets, BodyLimiter::default()));
    Router::new().fallback(async move |request: axum::extract::Request| {
        let (webhooks, secrets, limiter) = &*shared;
        // A wrong secret is answered exactly as an unknown path is.
        let is_called = |webhook: &&Webhook| match request.uri().path().strip_prefix(webhook.route.path) {
            Some(rest) if webhook.route.is_secret => {
                rest.strip_prefix('/').is_some_and(|given| secrets.borrow().accepts(given))
            }
            rest => rest == Some(""),
        };
        let called = webhooks.iter().find(is_called);
        if let (Some(webhook), Some(Untrusted(address))) = (called, request.extensions().get())
            && webhook.route.is_secret
        {
            tracing::warn!(%address, route = webhook.route.name(), "refused a review from an address in --refuse-from");
            return (StatusCode::FORBIDDEN, "this address is in --refuse-from").into_response();
        }
        match called {
            None => StatusCode::NOT_FOUND.into_response(),
            Some(_) if request.method() != Method::POST => StatusCode::METHOD_NOT_ALLOWED.into_response(),
            Some(webhook) => (webhook.handler)(ReviewCall::new(webhook.route, request, limiter)).await,
        }
    })
}
