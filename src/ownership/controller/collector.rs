//! Deletes tracked objects whose time has come. Nothing else in the reconciler deletes.

use std::sync::Arc;

use futures::FutureExt;
use futures::future::join_all;

use super::cache::Key;
use super::{CONCURRENT_OBJECTS, Reconciler};
use crate::api::Meta;
use crate::ownership::copies::{NotSaved, undo_note};
use crate::ownership::decide::{Action, Decision, Rule};
use crate::ownership::lookup::LookupBatch;
use crate::runtime::metrics::METRICS;
use crate::util::count;

/// An object whose first reconcile ended in `Delete`.
pub struct DueObject {
    pub key: Key,
    pub meta: Meta,
    pub rule: Arc<Rule>,
}

#[derive(PartialEq)]
enum Collection {
    Deleted,
    Spared,
    /// The DELETE got no response, so it stays counted against the budget.
    Uncertain,
}

impl Reconciler {
    /// Deletes the due objects of one rule. Reserves the budget, then reconciles each object again just before its DELETE.
    pub(super) async fn collect(&self, due: &[DueObject]) {
        let (cluster, rule) = (&self.context.cluster, &due[0].rule);
        let granted = match self.budget.reserve(cluster, rule, count(due.len())).await {
            Ok(granted) => granted,
            Err(error) => return due.iter().for_each(|due| self.note_failure(&due.key, &error)),
        };
        let mut batch = self.context.owners.batch();
        let mut results = Vec::new();
        for round in due[..granted as usize].chunks(CONCURRENT_OBJECTS) {
            batch.refresh();
            results.extend(join_all(round.iter().map(|due| self.check_and_delete(&batch, due).boxed())).await);
        }
        let number = |wanted: Collection| count(results.iter().filter(|result| **result == wanted).count());
        let (deleted, spared) = (number(Collection::Deleted), number(Collection::Spared));
        if let Err(error) = self.budget.settle(cluster, rule, deleted, spared).await {
            tracing::warn!(%error, rule = &*rule.name, "cannot record the count of collected objects");
        }
    }

    async fn check_and_delete(&self, batch: &LookupBatch<'_>, DueObject { key, meta, rule }: &DueObject) -> Collection {
        let is_same_rule = |decision: &Decision| decision.rule.as_ref().is_some_and(|same| Arc::ptr_eq(same, rule));
        let (decision, saving) = match self.reconcile(batch, key, meta).await {
            Ok((decision, saving)) if decision.action == Action::Delete && is_same_rule(&decision) => {
                (decision, saving)
            }
            Ok(_) => return Collection::Spared,
            Err(error) => {
                self.note_failure(key, &error);
                return Collection::Spared;
            }
        };
        let saved = match saving {
            Some(rule) => match self.context.copies.save(&self.context.cluster, &key.resource, meta, &rule).await {
                Ok(saved) => Some(saved),
                Err(why) => return self.put_off(key, meta, why).await,
            },
            None => None,
        };
        match self.context.delete(&key.resource, meta).await {
            Ok(true) => {}
            Ok(false) => return Collection::Spared,
            Err(error) => {
                self.note_failure(key, &error);
                let was_refused = error.is_refusal() || error.is_from_admission();
                return if was_refused { Collection::Spared } else { Collection::Uncertain };
            }
        }
        METRICS.collections.get_or_create(&[("rule", rule.name.to_string())]).inc();
        let (resource, Meta { namespace, name, .. }, why) = (&key.resource, meta, &decision.why);
        tracing::info!(rule = &*rule.name, kind = resource.kind.kind, namespace, name, why, "collected an object");
        let message = format!("Deleted under OwnershipRule {}: {why}{}", rule.name, undo_note(saved.as_ref()));
        self.publish(key, meta, false, "Collected", &message).await;
        Collection::Deleted
    }

    /// No copy, no deletion. It is tried again later.
    async fn put_off(&self, key: &Key, meta: &Meta, why: NotSaved) -> Collection {
        if !matches!(why, NotSaved::Changed) {
            let message = format!("Not deleted, because no copy can be saved: {why}");
            let Meta { namespace, name, .. } = meta;
            tracing::warn!(kind = key.resource.kind.kind, namespace, name, "{message}");
            self.publish(key, meta, true, "NotSaved", &message).await;
        }
        self.queue.enqueue_after(key, Some(self.queue.note_failure(key)));
        Collection::Spared
    }
}
