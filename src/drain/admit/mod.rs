//! The webhooks that start a drain, hold a DELETE until a cleanup ends, and guard a drain meanwhile.

mod by_hand;
mod create;
mod delete;
mod guards;
mod held;
mod hold;
mod preflight;
mod record;
mod rehearsal;
mod release;
mod start;

use std::sync::Arc;

use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use super::cascade::Cascades;
use super::controller;
use super::decide::TeardownMode;
use super::decide::hold::is_control_plane;
use super::decide::uninstall::helm::Release;
use crate::admission::{AdmissionResponse, Background, Review, Signer, Webhook, WebhookConfig};
use crate::api::{HeldDeletion, Meta, Operator, Requirement, RestMapper, Selector, Teardown, User, keys};
use crate::k8s::{Cluster, Discovery, Store};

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
    pub signer: Signer,
    pub releases: Store<Option<Teardown>>,
    pub held_deletions: Store<Option<HeldDeletion>>,
    pub limits: Limits,
}

/// Limits on the load that this replica puts on the API server.
pub struct Limits {
    holds: Semaphore,
    preflights: preflight::Preflights,
    uninstalls: release::Uninstalls,
    /// Lists across all namespaces.
    wide_lists: Semaphore,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            holds: Semaphore::new(MAX_HOLDS),
            preflights: preflight::Preflights::default(),
            uninstalls: release::Uninstalls::default(),
            wide_lists: Semaphore::new(MAX_WIDE_LISTS),
        }
    }
}

/// The API server calls mutating webhooks in this order.
pub fn all(
    shared: &controller::Context,
    cluster: Cluster,
    background: Background,
    own_user: String,
    stopping: CancellationToken,
) -> Vec<Webhook> {
    let controller::Context { discovery, own_namespace, mode, uninstalls, may_impersonate, signer, releases, .. } =
        shared.clone();
    let context = Arc::new(Context {
        cluster,
        background,
        discovery,
        own_namespace,
        own_user,
        mode,
        uninstalls,
        may_impersonate,
        stopping,
        signer,
        releases,
        held_deletions: shared.held_deletions.clone(),
        limits: Limits::default(),
    });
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
        held::needs::webhook,
        held::delete::webhook,
    ];
    all.map(|webhook| webhook(&context)).into()
}

impl Context {
    /// For work on the main thread.
    fn cascades<'a>(&'a self, mapper: &'a RestMapper) -> Cascades<'a> {
        Cascades { cluster: &self.background.cluster, mapper, mode: self.mode, own_namespace: &self.own_namespace }
    }

    /// Whether the watch shows this release being drained for this user.
    fn is_draining(&self, release: &Release, user: &User) -> bool {
        let all = self.releases.borrow();
        let mut running =
            all.iter().flat_map(|all| all.values().flatten()).filter(|it| !it.is_closed() && !it.is_released());
        running.any(|teardown| {
            release.is_of(teardown) && teardown.spec.requester.iter().any(|it| it.username == user.username)
        })
    }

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

/// The namespace to be deleted. None if it is already Terminating, or if this is Orderly's own rehearsal.
fn deleted_namespace(review: &Review) -> Option<&Meta> {
    let request = &review.request;
    let is_delete =
        request.operation == "DELETE" && request.kind.is("", "Namespace") && !is_rehearsal(&request.user_info);
    request.old_object.as_ref().map(|old| &old.metadata).filter(|namespace| is_delete && !namespace.is_deleting())
}

/// Such a DELETE is always denied, by `rehearsal::webhook`.
fn is_rehearsal(user: &User) -> bool {
    user.extra.contains_key(keys::REHEARSAL)
}

/// The control plane's controllers get a conflict, which they queue again without stopping a worker.
fn not_yet(user: &User, seconds: u32, message: String) -> AdmissionResponse {
    if is_control_plane(user) {
        AdmissionResponse::deny(409, message)
    } else {
        AdmissionResponse::retry(seconds, message)
    }
}
