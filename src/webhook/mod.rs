//! Answers the API server's admission reviews. Every replica does.

mod intake;
mod last_check;
mod namespace;
mod own_kinds;
mod ownership;
mod protocol;
mod record;
mod review;
mod skim;

use std::sync::Arc;

use axum::Router;
use axum::extract::{Request, State};
use axum::response::{IntoResponse, Response};
use http::{Method, StatusCode};
use tokio::sync::{Mutex, watch};
use tokio_util::sync::CancellationToken;

use self::intake::Intake;
use self::protocol::Exchange;
use crate::cluster::Cluster;
use crate::cluster::discovery::Discovery;
use crate::cluster::owners::Owners;
use crate::decide::ownership::rulebook::Rulebook;
use crate::decide::route::Route;
use crate::decide::secret_path::SecretPaths;
use crate::decide::teardown::reach::Reach;

/// What the handlers are given by the server.
pub struct Context {
    pub cluster: Cluster,
    pub background: Background,
    pub discovery: Arc<Discovery>,
    pub owners: Owners,
    pub rulebook: watch::Receiver<Arc<Rulebook>>,
    pub secret_paths: watch::Receiver<SecretPaths>,
    pub own_namespace: String,
    pub own_user: String,
    pub reach: Reach,
    /// Ends all holds.
    pub stopping: CancellationToken,
}

/// Where a look at a whole namespace runs, so that other reviews do not wait for it.
pub struct Background {
    pub runtime: tokio::runtime::Handle,
    pub cluster: Cluster,
    pub owners: Arc<Owners>,
}

struct Webhook {
    context: Context,
    intake: Intake,
    checking: Arc<Mutex<()>>,
    gate: namespace::Gate,
    confirming: last_check::Confirming,
}

pub fn router(context: Context) -> Router {
    Router::new().fallback(dispatch).with_state(Arc::new(Webhook {
        context,
        intake: Intake::default(),
        checking: Arc::default(),
        gate: namespace::Gate::default(),
        confirming: last_check::Confirming::default(),
    }))
}

async fn dispatch(State(webhook): State<Arc<Webhook>>, request: Request) -> Response {
    let context = &webhook.context;
    let Some(route) = route(request.uri().path(), &context.secret_paths.borrow()) else {
        return StatusCode::NOT_FOUND.into_response();
    };
    if request.method() != Method::POST {
        return StatusCode::METHOD_NOT_ALLOWED.into_response();
    }
    let exchange = Exchange::new(route, request, &webhook.intake);
    // Boxed, so that a review pays only for the future of its own route.
    match route {
        Route::Own => Box::pin(exchange.answer(|review| ownership::own(context, review))).await,
        Route::Forget => Box::pin(exchange.answer(async |review| Ok(ownership::forget(&review)))).await,
        Route::Enforce => Box::pin(exchange.answer(|review| ownership::enforce(context, review))).await,
        Route::LastCheck => Box::pin(exchange.answer(|review| last_check::review(&webhook, review))).await,
        Route::Check => Box::pin(exchange.answer(|review| own_kinds::check(&webhook, review))).await,
        Route::Probe => Box::pin(exchange.answer(async |review| Ok(own_kinds::probe(&review)))).await,
        Route::Stamp => Box::pin(exchange.answer(async |review| Ok(record::stamp(&review)))).await,
        Route::Protect => Box::pin(exchange.answer(async |review| Ok(record::protect(context, &review)))).await,
        Route::Delete => Box::pin(exchange.answer(|review| namespace::delete(&webhook, review))).await,
        Route::Latch => Box::pin(exchange.answer(|review| namespace::latch(context, review))).await,
        Route::Label => Box::pin(exchange.answer(|review| namespace::keep_label(context, review))).await,
        Route::Create => Box::pin(exchange.answer(|review| namespace::guard_create(context, review))).await,
        Route::Finalize => Box::pin(exchange.answer(|review| namespace::warn_of_finalize(&webhook, review))).await,
    }
}

/// A wrong secret is answered exactly as an unknown path is.
fn route(path: &str, secrets: &SecretPaths) -> Option<Route> {
    Route::ALL.into_iter().find(|route| match path.strip_prefix(route.path()) {
        Some(rest) if route.is_secret() => rest.strip_prefix('/').is_some_and(|secret| secrets.accepts(secret)),
        rest => rest == Some(""),
    })
}
