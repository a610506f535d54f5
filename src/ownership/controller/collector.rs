//! Deletes tracked objects whose time has come. Nothing else in the reconciler deletes.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::FutureExt;
use futures::future::join_all;

use super::cache::Key;
use super::{CONCURRENT_OBJECTS, Reconciler};
use crate::api::{Meta, Propagation};
use crate::k8s::events::Event;
use crate::k8s::kinds::NAMESPACES;
use crate::k8s::{Deletion, Result};
use crate::ownership::decide::{Action, Rule};
use crate::ownership::lookup::LookupBatch;
use crate::runtime::metrics::METRICS;
use crate::util::count;

/// No last check begins with lists of Pods or owners that are older than this.
const LISTS_LAST: Duration = Duration::from_millis(500);

/// An object whose first look ended in `Delete`.
pub struct DueObject {
    pub key: Key,
    pub meta: Meta,
    pub rule: Arc<Rule>,
}

#[derive(PartialEq)]
enum Collection {
    Deleted,
    Spared,
    /// The DELETE got no answer, so it stays counted against the budget.
    Uncertain,
}

impl Reconciler {
    /// All of one rule's. The budget is spent first; then each object is judged once more, and deleted at once.
    pub(super) async fn collect(&self, due: &[DueObject]) {
        let (cluster, rule) = (&self.context.cluster, &due[0].rule);
        let granted = match self.budget.reserve(cluster, rule, count(due.len())).await {
            Ok(granted) => granted,
            Err(error) => return due.iter().for_each(|due| self.note_failure(&due.key, &error)),
        };
        let (mut batch, mut begun) = (self.context.owners.batch(), Instant::now());
        let mut results = Vec::new();
        for round in due[..granted as usize].chunks(CONCURRENT_OBJECTS) {
            if begun.elapsed() > LISTS_LAST {
                (batch, begun) = (self.context.owners.batch(), Instant::now());
            }
            results.extend(join_all(round.iter().map(|due| self.check_and_delete(&batch, due).boxed())).await);
        }
        let number = |wanted: Collection| count(results.iter().filter(|result| **result == wanted).count());
        if let Err(error) =
            self.budget.settle(cluster, rule, number(Collection::Deleted), number(Collection::Spared)).await
        {
            tracing::warn!(%error, rule = &*rule.name, "cannot record the count of collected objects");
        }
    }

    async fn check_and_delete(&self, batch: &LookupBatch<'_>, DueObject { key, meta, rule }: &DueObject) -> Collection {
        let decision = match self.reconcile(batch, key, meta).await {
            Ok(decision)
                if decision.action == Action::Delete
                    && decision.rule.as_ref().is_some_and(|same| Arc::ptr_eq(same, rule)) =>
            {
                decision
            }
            Ok(_) => return Collection::Spared,
            Err(error) => {
                self.note_failure(key, &error);
                return Collection::Spared;
            }
        };
        let cluster = &self.context.cluster;
        match self.delete(key, meta).await {
            Ok(true) => {}
            Ok(false) => return Collection::Spared,
            Err(error) => {
                self.note_failure(key, &error);
                let was_refused = error.is_refusal() || error.is_from_admission();
                return if was_refused { Collection::Spared } else { Collection::Uncertain };
            }
        }
        METRICS.collections.get_or_create(&[("rule", rule.name.to_string())]).inc();
        tracing::info!(
            rule = &*rule.name,
            kind = key.resource.kind.kind,
            namespace = meta.namespace,
            name = meta.name,
            why = decision.why,
            "collected an object"
        );
        let message = format!("Deleted under OwnershipRule {}: {}", rule.name, decision.why);
        if let Err(error) = cluster
            .publish_anywhere(Event {
                resource: &key.resource,
                object: meta,
                is_warning: false,
                reason: "Collected",
                message: &message,
            })
            .await
        {
            tracing::warn!(%error, namespace = meta.namespace, "cannot leave an Event");
        }
        Collection::Deleted
    }

    /// False if its deletion had begun already. The DELETE of a Namespace is refused even when it starts a drain.
    async fn delete(&self, key: &Key, meta: &Meta) -> Result<bool> {
        let (cluster, is_namespace) = (&self.context.cluster, key.resource.kind == NAMESPACES.kind);
        if is_namespace && cluster.is_going(&key.resource, meta).await? {
            return Ok(false);
        }
        let deletion =
            Deletion::of(&key.resource, meta, Propagation::asked_by(meta)).if_version(Some(&meta.resource_version));
        match cluster.delete(deletion).await {
            Err(_) if is_namespace && cluster.is_going(&key.resource, meta).await? => Ok(true),
            deleted => deleted.map(|()| true),
        }
    }
}
