//! Deletes tracked objects whose time has come. Nothing else in the reconciler deletes.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::FutureExt;
use futures::future::join_all;

use super::index::Key;
use super::{CONCURRENT_OBJECTS, Reconciler};
use crate::api::meta::Meta;
use crate::api::teardown::Propagation;
use crate::cluster::Result;
use crate::cluster::events::Event;
use crate::cluster::kinds::NAMESPACES;
use crate::cluster::owners::Session;
use crate::cluster::write::Deletion;
use crate::decide::count;
use crate::decide::ownership::rule::Rule;
use crate::decide::ownership::verdict::Action;
use crate::metrics::METRICS;

/// No last check begins with lists of Pods or owners that are older than this.
const LISTS_LAST: Duration = Duration::from_millis(500);

/// An object whose first look ended in `Delete`.
pub struct Doomed {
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
    pub(super) async fn collect(&self, doomed: &[Doomed]) {
        let (cluster, rule) = (&self.context.cluster, &doomed[0].rule);
        let granted = match self.allowance.reserve(cluster, rule, count(doomed.len())).await {
            Ok(granted) => granted,
            Err(error) => return doomed.iter().for_each(|doomed| self.note_failure(&doomed.key, &error)),
        };
        let (mut session, mut begun) = (self.context.owners.session(), Instant::now());
        let mut results = Vec::new();
        for round in doomed[..granted as usize].chunks(CONCURRENT_OBJECTS) {
            if begun.elapsed() > LISTS_LAST {
                (session, begun) = (self.context.owners.session(), Instant::now());
            }
            results.extend(join_all(round.iter().map(|doomed| self.check_and_delete(&session, doomed).boxed())).await);
        }
        let number = |wanted: Collection| count(results.iter().filter(|result| **result == wanted).count());
        if let Err(error) =
            self.allowance.settle(cluster, rule, number(Collection::Deleted), number(Collection::Spared)).await
        {
            tracing::warn!(%error, rule = &*rule.name, "cannot record the count of collected objects");
        }
    }

    async fn check_and_delete(&self, session: &Session<'_>, Doomed { key, meta, rule }: &Doomed) -> Collection {
        let verdict = match self.reconcile(session, key, meta).await {
            Ok(verdict)
                if verdict.action == Action::Delete
                    && verdict.rule.as_ref().is_some_and(|same| Arc::ptr_eq(same, rule)) =>
            {
                verdict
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
                let was_refused = error.is_firm() || error.is_from_admission();
                return if was_refused { Collection::Spared } else { Collection::Uncertain };
            }
        }
        METRICS.collections.get_or_create(&[("rule", rule.name.to_string())]).inc();
        tracing::info!(
            rule = &*rule.name,
            kind = key.resource.kind.kind,
            namespace = meta.namespace,
            name = meta.name,
            why = verdict.why,
            "collected an object"
        );
        let message = format!("Deleted under OwnershipRule {}: {}", rule.name, verdict.why);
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
        let deletion = Deletion::of(&key.resource, meta)
            .if_version(Some(&meta.resource_version))
            .with_propagation(Some(Propagation::asked_by(meta)));
        match cluster.delete(deletion).await {
            Err(_) if is_namespace && cluster.is_going(&key.resource, meta).await? => Ok(true),
            deleted => deleted.map(|()| true),
        }
    }
}
