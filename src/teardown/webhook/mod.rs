//! The webhooks that start a drain, hold a DELETE until a cleanup ends, and guard a drain meanwhile.

mod create;
mod delete;
mod guards;
mod held;
mod hold;
mod preflight;
mod record;
mod release;
mod start;

use std::sync::Arc;

use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use super::decide::TeardownMode;
use super::decide::hold::is_control_plane;
use crate::admission::{AdmissionResponse, Background, Review, Webhook, WebhookConfig};
use crate::api::{Meta, Operator, Requirement, Selector, User, keys};
use crate::k8s::{Cluster, Discovery};

/// Each held request occupies a seat in API Priority and Fairness, which other clients then lack.
const MAX_HOLDS: usize = 8;
const MAX_WIDE_LISTS: usize = 4;

pub struct Context {
    /// For the review thread.
    pub cluster: Cluster,
    pub background: Background,
    pub discovery: Arc<Discovery>,
    pub own_namespace: String,
    /// The name under which Orderly's own requests arrive.
    pub own_user: String,
    pub mode: TeardownMode,
    /// The reach of release drains and of holds.
    pub uninstalls: TeardownMode,
    pub may_impersonate: bool,
    /// Ends all holds.
    pub stopping: CancellationToken,
    pub limits: Limits,
}

/// Limits on the load that this replica puts on the API server.
pub struct Limits {
    holds: Semaphore,
    preflights: preflight::Preflights,
    releases: release::Cache,
    /// Lists across all namespaces.
    wide_lists: Semaphore,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            holds: Semaphore::new(MAX_HOLDS),
            preflights: preflight::Preflights::default(),
            releases: release::Cache::default(),
            wide_lists: Semaphore::new(MAX_WIDE_LISTS),
        }
    }
}

/// The API server calls mutating webhooks in this order.
pub fn all(context: Context) -> Vec<Webhook> {
    let context = Arc::new(context);
    let all = [
        record::stamp_webhook,
        record::protect_webhook,
        delete::hold_webhook,
        delete::start_webhook,
        guards::required_webhook,
        guards::latch_webhook,
        guards::label_webhook,
        create::webhook,
        guards::finalize_webhook,
        release::webhook,
        held::needs::webhook,
        held::delete::webhook,
    ];
    all.map(|webhook| webhook(&context)).into()
}

impl Context {
    /// The namespaces in which uninstalls are protected.
    fn uninstalls_reach(&self) -> Selector {
        let (operator, values) = match self.uninstalls {
            TeardownMode::OptIn => (Operator::In, vec!["enabled".to_owned(), "required".to_owned()]),
            _ => (Operator::NotIn, vec!["skip".to_owned()]),
        };
        let match_expressions = vec![Requirement { key: keys::TEARDOWN.to_owned(), operator, values }];
        Selector { match_expressions, ..Selector::default() }
    }

    fn unless_off(&self, config: WebhookConfig) -> Vec<WebhookConfig> {
        if self.mode == TeardownMode::Off { Vec::new() } else { vec![config] }
    }
}

/// The namespace to be deleted. None if it is already Terminating, or if this is Orderly's own dry run.
fn deleted_namespace(review: &Review) -> Option<&Meta> {
    let request = &review.request;
    let is_rehearsal = request.dry_run && request.user_info.extra.contains_key(keys::REHEARSAL);
    let is_delete = request.operation == "DELETE" && request.kind.is("", "Namespace") && !is_rehearsal;
    request.old_object.as_ref().map(|old| &old.metadata).filter(|namespace| is_delete && !namespace.is_deleting())
}

/// The control plane's controllers get a conflict, which they queue again without stopping a worker.
fn not_yet(user: &User, seconds: u32, message: String) -> AdmissionResponse {
    if is_control_plane(user) {
        AdmissionResponse::deny(409, message)
    } else {
        AdmissionResponse::retry(seconds, message)
    }
}
