//! What the reviews of one replica share.

use std::ops::Deref;
use std::time::Instant;

use tokio::sync::{Semaphore, SemaphorePermit};
use tokio_util::sync::CancellationToken;

use super::namespace::Preflights;
use super::release::Uninstalls;
use crate::admission::{Background, WebhookConfig};
use crate::api::{Operator, Requirement, Selector, User, keys};
use crate::drain;
use crate::drain::decide::TeardownMode;
use crate::drain::decide::waiting::is_control_plane;
use crate::relations::helm::Release;

/// Each waiting request occupies a seat in API Priority and Fairness, which other clients then lack.
const MAX_WAITING: usize = 8;

pub struct Context {
    shared: drain::Context,
    pub background: Background,
    /// For work on the main thread.
    pub lists: drain::Reader,
    /// The name under which Orderly's own requests arrive.
    pub own_user: String,
    pub(super) stopping: CancellationToken,
    seats: Semaphore,
    pub(super) preflights: Preflights,
    pub(super) uninstalls_seen: Uninstalls,
}

impl Deref for Context {
    type Target = drain::Context;

    fn deref(&self) -> &Self::Target {
        &self.shared
    }
}

impl Context {
    pub fn new(shared: drain::Context, background: Background, own_user: String, stopping: CancellationToken) -> Self {
        let (seats, (preflights, uninstalls_seen)) = (Semaphore::new(MAX_WAITING), Default::default());
        let lists = drain::Reader { cluster: background.cluster.clone(), ..shared.reader.clone() };
        Self { shared, background, lists, own_user, stopping, seats, preflights, uninstalls_seen }
    }

    /// The right to keep a request waiting, unless too many wait already.
    pub fn seat(&self, user: &User) -> Option<SemaphorePermit<'_>> {
        self.seats.try_acquire().ok().filter(|_| !is_control_plane(user))
    }

    /// None once it is `end`, or the server is stopping.
    pub async fn wait_until<T>(&self, end: Instant, awaited: impl Future<Output = T>) -> Option<T> {
        if end <= Instant::now() {
            return None;
        }
        tokio::select! {
            biased;
            () = tokio::time::sleep_until(end.into()) => None,
            () = self.stopping.cancelled() => None,
            found = awaited => Some(found),
        }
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
    fn uninstalls_reach(&self) -> Selector {
        let (operator, values) = match self.uninstalls {
            TeardownMode::OptIn => (Operator::In, vec!["enabled".to_owned(), "required".to_owned()]),
            _ => (Operator::NotIn, vec!["skip".to_owned()]),
        };
        let match_expressions = vec![Requirement { key: keys::TEARDOWN.to_owned(), operator, values }];
        Selector { match_expressions, ..Selector::default() }
    }

    /// It matches only in those namespaces.
    pub fn config_in_reach(&self, name: &str) -> WebhookConfig {
        WebhookConfig::new(name).namespaces_but(self.uninstalls_reach(), &[&self.own_namespace])
    }

    pub fn unless_own(&self, config: WebhookConfig) -> WebhookConfig {
        config.unless_by("not-orderly", &[&self.own_user])
    }
}
