//! Looks at a batch of objects from one namespace, and carries out the verdicts.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::future::join_all;
use futures::{FutureExt, StreamExt, stream};
use jiff::Timestamp;
use parking_lot::Mutex;

use super::Reconciler;
use super::dependents::judged_version;
use super::index::{Key, Outcome};
use crate::api::meta::Meta;
use crate::cluster::events::Event;
use crate::cluster::owners::Session;
use crate::cluster::write::Deletion;
use crate::cluster::{Error, Result};
use crate::decide::ownership::case::{Case, Setting};
use crate::decide::ownership::judge::{Action, Verdict, poll_interval, settles_at};
use crate::decide::ownership::marks::Edit;
use crate::decide::ownership::question::Answer;
use crate::decide::ownership::rule::Rule;
use crate::decide::ownership::ruling::rule_on;
use crate::decide::{count, duration};
use crate::metrics::METRICS;

const CONCURRENT_OBJECTS: usize = 16;

/// No last check begins with lists of Pods or owners that are older than this.
const LISTS_LAST: Duration = Duration::from_millis(500);

/// An object whose first look ended in `Delete`.
struct Doomed {
    key: Key,
    meta: Meta,
    rule: Arc<Rule>,
}

#[derive(PartialEq)]
enum Collection {
    Deleted,
    Spared,
    /// The DELETE got no answer, so it stays counted against the budget.
    Uncertain,
}

/// Gives the batch back even if the work panics.
struct Lent(Arc<Reconciler>, Vec<Key>);

impl Drop for Lent {
    fn drop(&mut self) {
        self.0.update(|index| index.finish(&self.1));
    }
}

pub async fn run(reconciler: Arc<Reconciler>, batch: Vec<Key>) {
    let lent = Lent(reconciler, batch);
    let Lent(reconciler, batch) = &lent;
    let session = reconciler.context.owners.session();
    let looks: Vec<_> = batch.iter().map(|key| reconciler.examine(&session, key).boxed()).collect();
    let doomed: Vec<Option<Doomed>> = stream::iter(looks).buffer_unordered(CONCURRENT_OBJECTS).collect().await;
    let mut by_rule: BTreeMap<Arc<str>, Vec<Doomed>> = BTreeMap::new();
    for doomed in doomed.into_iter().flatten() {
        by_rule.entry(doomed.rule.name.clone()).or_default().push(doomed);
    }
    for doomed in by_rule.into_values() {
        reconciler.collect(&doomed).await;
    }
}

impl Reconciler {
    async fn examine(&self, session: &Session<'_>, key: &Key) -> Option<Doomed> {
        let result = async {
            // An object that is gone is dropped from the index by its watch.
            let Some(meta) = self.context.cluster.meta(key.resource.at(&key.namespace, &key.name)).await? else {
                return Ok(None);
            };
            let settling = duration::between(Timestamp::now(), settles_at(&meta));
            if !settling.is_zero() {
                self.update(|index| index.set_timer(key, Some(settling)));
                return Ok(None);
            }
            let verdict = self.reconcile(session, key, &meta).await?;
            Ok(verdict.rule.filter(|_| verdict.action == Action::Delete).map(|rule| Doomed {
                key: key.clone(),
                meta,
                rule,
            }))
        };
        result.await.unwrap_or_else(|error| {
            self.note_failure(key, &error);
            None
        })
    }

    /// Judges the object by live reads, makes any write but a deletion, and records when to look again.
    async fn reconcile(&self, session: &Session<'_>, key: &Key, meta: &Meta) -> Result<Verdict> {
        let matched = self.context.rulebook.borrow().matching(&key.resource.kind, meta);
        let namespace = session.namespace(&meta.namespace).await?;
        let setting =
            Setting { own_namespace: &self.context.own_namespace, namespace: namespace.as_deref(), requester: None };
        let mut case = Case::new(&key.resource.kind, meta, &matched, setting);
        let topics = Mutex::new(Vec::new());
        let listen = |question: &_| {
            topics.lock().extend(self.listen(key, question));
            None
        };
        // The time is taken after the answers, however slow: a clock must not start before the absence was seen.
        let decide = |case: &Case<'_>| {
            let now = Timestamp::now();
            Ok((rule_on(case, now)?, now))
        };
        let (ruling, now) = session.settle(&mut case, decide, listen).await;

        let version = match &ruling.verdict.action {
            Action::Write(edit) => self.write(key, meta, edit, &ruling.verdict).await?,
            _ => meta.resource_version.clone(),
        };
        let version = judged_version(&version, &case);
        let until_due =
            ruling.verdict.due.filter(|due| *due > now || matches!(ruling.verdict.action, Action::Write(_)));
        let again_in =
            until_due.map(|due| duration::between(Timestamp::now(), due)).into_iter().chain(poll_interval(&case)).min();
        let has_failed =
            case.answers.iter().any(|(_, answer)| matches!(answer, Answer::Unknown(doubt) if !doubt.not_installed));
        let outcome = Outcome {
            standings: Some(ruling.standings()),
            topics: topics.into_inner(),
            version,
            again_in,
            has_failed,
            is_doomed: ruling.verdict.action == Action::Delete,
        };
        self.update(|index| index.record(key, outcome));
        Ok(ruling.verdict)
    }

    /// Under Orderly's own name: a reference added to a user's UPDATE would need rights that the user may lack.
    async fn write(&self, key: &Key, meta: &Meta, edit: &Edit, verdict: &Verdict) -> Result<String> {
        let written = self.context.cluster.patch(&key.resource, meta, &edit.patch(meta)).await?;
        let rule = edit.marks.rule.as_deref().unwrap_or_default();
        if edit.adopts(meta) {
            METRICS.count_adoption(rule, "reconciler");
        }
        tracing::debug!(
            rule,
            kind = key.resource.kind.kind,
            namespace = meta.namespace,
            name = meta.name,
            why = verdict.why,
            "updated an object"
        );
        Ok(written.resource_version)
    }

    /// All of one rule's. The budget is spent first; then each object is judged once more, and deleted at once.
    async fn collect(&self, doomed: &[Doomed]) {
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
        if let Err(error) =
            cluster.delete(Deletion::of(&key.resource, meta).if_version(Some(&meta.resource_version))).await
        {
            self.note_failure(key, &error);
            return if error.is_firm() || error.is_from_admission() {
                Collection::Spared
            } else {
                Collection::Uncertain
            };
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
            .publish(Event {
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

    fn note_failure(&self, key: &Key, error: &Error) {
        if !error.is_outdated() {
            tracing::warn!(%error, kind = key.resource.kind.kind, namespace = &*key.namespace, name = &*key.name, "cannot reconcile an object");
        }
        self.update(|index| index.record(key, Outcome { has_failed: true, ..Outcome::default() }));
    }
}
