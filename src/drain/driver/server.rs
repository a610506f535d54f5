//! What a drain does only in the server, where it has a stored record and Orderly's own rights.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use tokio::sync::watch;

use super::Driver;
use super::client_check::Client;
use crate::api::{Item, Teardown, keys};
use crate::drain::Context;
use crate::drain::access::revocations;
use crate::drain::decide::Step;
use crate::drain::decide::step::access::{self, Revocation};
use crate::drain::requester::only_kubernetes_may_delete;
use crate::drain::subject::{Depth, Snapshot};
use crate::inventory::{Interest, Store, Subscription};
use crate::k8s::Result;
use crate::k8s::kinds::ROLE_BINDINGS;

/// A tool that keeps putting a binding back must not make the drain keep listing.
const REVOCATION_INTERVAL: Duration = Duration::from_secs(30);

pub struct Server {
    pub(super) context: Arc<Context>,
    /// Queues this drain.
    wake: Arc<dyn Fn() + Send + Sync>,
    /// Tells a running step that the record's spec has been edited, which may be a Cancel.
    interrupts: watch::Receiver<()>,
    /// The same for the policies, under which the step may no longer be right.
    policies: Store,
    pub(super) client: Client,
    /// Since people's access was first taken away: the namespace's RoleBindings, and when they were last read.
    revoked: Option<(Subscription, Instant)>,
    /// By UID, for the objects whose DELETE was refused: whether Kubernetes' own controller may delete them.
    is_for_kubernetes: HashMap<String, bool>,
}

impl Server {
    pub fn new(
        context: Arc<Context>,
        wake: impl Fn() + Send + Sync + 'static,
        interrupts: watch::Receiver<()>,
        policies: Store,
    ) -> Self {
        let (client, revoked, is_for_kubernetes) = Default::default();
        Self { context, wake: Arc::new(wake), interrupts, policies, client, revoked, is_for_kubernetes }
    }

    pub(super) fn subscribe(&self) -> Subscription {
        let wake = self.wake.clone();
        self.context.changes.subscribe(move || wake())
    }

    pub(super) fn take_interrupt(&mut self) -> bool {
        self.interrupts.borrow_and_update().has_changed()
    }

    pub(super) fn is_interrupted(&self) -> bool {
        self.interrupts.has_changed().unwrap_or(true) || self.policies.has_changed().unwrap_or(true)
    }

    pub(super) fn take_policy_change(&mut self) -> bool {
        self.policies.borrow_and_update().has_changed()
    }

    /// The record as it is now, unless it is closed.
    pub(super) async fn read(&self, known: &Teardown) -> Result<Option<Teardown>> {
        let live = self.context.cluster.get::<Teardown>(known.resource().named(known.name())).await?;
        Ok(live.filter(|live| !live.is_closed()))
    }
}

impl Driver {
    /// A release's drain deletes only while Helm still asks. False if the record has changed meanwhile.
    pub(super) async fn confirm<'a>(&mut self, snapshot: &'a Snapshot, step: &mut Step<'a>) -> Result<bool> {
        let Some(server) = self.server.as_mut().filter(|_| self.record.spec.release.is_some()) else { return Ok(true) };
        if step.delete.is_empty() {
            server.client.forget();
            return Ok(true);
        }
        let (is_asking, latest) = server.client.is_asking(&server.context, &self.record).await?;
        let is_unchanged = latest.status == self.record.status;
        (self.record, self.known.is_unattended) = (latest, !is_asking);
        if !is_asking {
            *step = snapshot.step(&self.record, &self.known);
        }
        Ok(is_unchanged)
    }

    fn may_revoke(&self, snapshot: &Snapshot, step: &Step<'_>) -> bool {
        let is_due = access::is_due(&self.record, &step.status, &snapshot.policies, Timestamp::now());
        let is_rested =
            |server: &Server| server.revoked.as_ref().is_none_or(|(_, at)| at.elapsed() > REVOCATION_INTERVAL);
        is_due && !step.latch && self.record.spec.release.is_none() && self.server.as_ref().is_some_and(is_rested)
    }

    /// Whether somebody may have access that a stalled drain takes away.
    pub(super) fn must_revoke(&self, snapshot: &Snapshot, step: &Step<'_>) -> bool {
        let revoked = self.server.as_ref().and_then(|server| server.revoked.as_ref());
        self.may_revoke(snapshot, step) && revoked.is_none_or(|(bindings, _)| bindings.has_changed())
    }

    /// Adds the deletion of people's bindings to the step, and gives the edits of those that must stay.
    pub(super) async fn revocations<'a>(&mut self, snapshot: &'a Snapshot, step: &mut Step<'a>) -> Vec<Revocation<'a>> {
        let is_due = snapshot.depth > Depth::Awaited && self.may_revoke(snapshot, step);
        let (Some(server), Some(requester), true) = (&mut self.server, &self.record.spec.requester, is_due) else {
            return Vec::new();
        };
        let name = &self.record.spec.namespace.name;
        let mut bindings = server.revoked.take().map_or_else(|| server.subscribe(), |(bindings, _)| bindings);
        bindings.follow([Interest::new(&ROLE_BINDINGS, name, "")]);
        bindings.mark_seen();
        server.revoked = Some((bindings, Instant::now()));
        let found = revocations(&self.reader.cluster, name, requester, snapshot.items()).await;
        let found = found.inspect_err(|error| tracing::warn!(%error, namespace = name, "cannot read who has access"));
        access::announce(step, found.unwrap_or_default())
    }

    /// Treats as labelled `skip` what admission lets only the namespace controller delete.
    pub(super) async fn leave_to_kubernetes(&mut self, items: &mut [Item]) {
        let is_namespace = self.record.spec.release.is_none();
        let Some(server) = self.server.as_mut().filter(|it| is_namespace && it.context.may_impersonate) else { return };
        for item in items.iter_mut().filter(|item| self.undeleted.contains(&item.meta.uid)) {
            let uid = &item.meta.uid;
            let is_refused = self.known.failures.get(uid).is_some_and(|failure| failure.is_refusal);
            if is_refused && !server.is_for_kubernetes.contains_key(uid) {
                let may = only_kubernetes_may_delete(&self.reader.cluster, item).await;
                server.is_for_kubernetes.insert(uid.clone(), may);
            }
            if server.is_for_kubernetes.get(uid) == Some(&true) {
                item.meta.labels.insert(keys::TEARDOWN.to_owned(), "skip".to_owned());
            }
        }
    }
}
