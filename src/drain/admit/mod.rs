//! The webhooks that start a drain, hold a DELETE until a cleanup ends, and guard a drain meanwhile.

mod by_hand;
mod create;
mod delete;
mod guards;
mod preflight;
mod record;
pub mod rehearsal;
mod release;
mod start;
mod waiting;

use std::ops::Deref;
use std::sync::Arc;

use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use super::cascade::Cascades;
use super::decide::TeardownMode;
use super::decide::uninstall::helm::Release;
use super::decide::waiting::is_control_plane;
use crate::admission::{AdmissionResponse, Background, Review, Webhook, WebhookConfig};
use crate::api::{Meta, Operator, Requirement, RestMapper, Selector, User, keys};

/// Each waiting request occupies a seat in API Priority and Fairness, which other clients then lack.
const MAX_WAITING: usize = 8;
const MAX_WIDE_LISTS: usize = 4;

pub struct Context {
    shared: super::Context,
    pub background: Background,
    /// For work on the main thread.
    pub lists: super::Reader,
    /// The name under which Orderly's own requests arrive.
    pub own_user: String,
    /// Ends all waiting.
    pub stopping: CancellationToken,
    pub limits: Limits,
}

impl Deref for Context {
    type Target = super::Context;

    fn deref(&self) -> &Self::Target {
        &self.shared
    }
}

/// Limits on the load that this replica puts on the API server.
pub struct Limits {
    pub seats: Semaphore,
    preflights: preflight::Preflights,
    uninstalls: release::Uninstalls,
    /// Lists across all namespaces.
    pub wide_lists: Semaphore,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            seats: Semaphore::new(MAX_WAITING),
            preflights: preflight::Preflights::default(),
            uninstalls: release::Uninstalls::default(),
            wide_lists: Semaphore::new(MAX_WIDE_LISTS),
        }
    }
}

/// The API server calls mutating webhooks in this order.
pub fn all(context: &Arc<Context>) -> Vec<Webhook> {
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
        rehearsal::webhook,
        by_hand::webhook,
        release::record::webhook,
        release::record::hook_webhook,
        release::webhook,
    ];
    all.map(|webhook| webhook(context)).into()
}

impl Context {
    pub fn new(shared: super::Context, background: Background, own_user: String, stopping: CancellationToken) -> Self {
        Self {
            lists: super::Reader { cluster: background.cluster.clone(), ..shared.reader.clone() },
            shared,
            background,
            own_user,
            stopping,
            limits: Limits::default(),
        }
    }

    /// For work on the main thread.
    fn cascades<'a>(&'a self, mapper: &'a RestMapper) -> Cascades<'a> {
        Cascades { cluster: &self.background.cluster, mapper, mode: self.mode, own_namespace: &self.own_namespace }
    }

    /// Whether the watch shows this release being drained for this user.
    pub fn is_draining(&self, release: &Release, user: &User) -> bool {
        let all = self.releases.borrow();
        let mut running =
            all.iter().flat_map(|all| all.values().flatten()).filter(|it| !it.is_closed() && !it.is_released());
        running.any(|teardown| {
            release.is_of(teardown) && teardown.spec.requester.iter().any(|it| it.username == user.username)
        })
    }

    /// The namespaces in which uninstalls are protected.
    pub fn uninstalls_reach(&self) -> Selector {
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

/// The namespace to be deleted. None if it is already Terminating, or if this is Orderly's own rehearsal.
fn deleted_namespace(review: &Review) -> Option<&Meta> {
    let request = &review.request;
    let is_delete =
        request.operation == "DELETE" && request.kind.is("", "Namespace") && !is_rehearsal(&request.user_info);
    request.old_object.as_ref().map(|old| &old.metadata).filter(|namespace| is_delete && !namespace.is_deleting())
}

/// Such a DELETE is always denied, by `rehearsal::webhook`.
pub fn is_rehearsal(user: &User) -> bool {
    user.extra.contains_key(keys::REHEARSAL)
}

/// The control plane's controllers get a conflict, which they queue again without stopping a worker.
pub fn not_yet(user: &User, seconds: u32, message: String) -> AdmissionResponse {
    if is_control_plane(user) {
        AdmissionResponse::deny(409, message)
    } else {
        AdmissionResponse::retry(seconds, message)
    }
}
