//! `/livez`, `/readyz` and `/metrics`.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use axum::Router;
use axum::routing::get;
use futures::TryFutureExt;
use http::StatusCode;
use http::header::CONTENT_TYPE;
use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;

use crate::runtime::metrics::METRICS;

/// Served by the review thread. `/livez` also runs a task on `main`, so that it hangs if either thread is stuck.
pub fn router(is_ready: Arc<AtomicBool>, stopping: CancellationToken, main: Handle) -> Router {
    let liveness = move || main.spawn(async { "ok\n" }).map_err(|_| StatusCode::SERVICE_UNAVAILABLE);
    let unready = "the certificates, the rules or the webhook's registration are not there yet\n";
    let readiness = move || {
        std::future::ready(match (stopping.is_cancelled(), is_ready.load(Ordering::Relaxed)) {
            (true, _) => (StatusCode::SERVICE_UNAVAILABLE, "stopping\n"),
            (_, false) => (StatusCode::SERVICE_UNAVAILABLE, unready),
            (_, true) => (StatusCode::OK, "ok\n"),
        })
    };
    let metrics =
        async || ([(CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], METRICS.encode());
    Router::new().route("/livez", get(liveness)).route("/readyz", get(readiness)).route("/metrics", get(metrics))
}
