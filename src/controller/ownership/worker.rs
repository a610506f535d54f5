//! Looks at a batch of objects from one namespace, and carries out the verdicts.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::{FutureExt, StreamExt, stream};
use jiff::Timestamp;
use parking_lot::Mutex;

use super::collector::Doomed;
use super::dependents::judged_version;
use super::index::{Key, Outcome};
use super::{CONCURRENT_OBJECTS, Reconciler};
use crate::api::meta::Meta;
use crate::cluster::owners::Session;
use crate::cluster::{Error, Result};
use crate::decide::duration;
use crate::decide::ownership::case::{Case, Setting};
use crate::decide::ownership::judge::{poll_interval, settles_at};
use crate::decide::ownership::marks::Edit;
use crate::decide::ownership::question::Answer;
use crate::decide::ownership::ruling::rule_on;
use crate::decide::ownership::verdict::{Action, Verdict};
use crate::metrics::METRICS;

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
    pub(super) async fn reconcile(&self, session: &Session<'_>, key: &Key, meta: &Meta) -> Result<Verdict> {
        let ((rules, watches), catalog) = (self.rules.lock().clone(), self.context.discovery.cached());
        let matched = rules.matching(&key.resource.kind, meta);
        let namespace = session.namespace(&meta.namespace).await?;
        let setting = Setting {
            namespace: namespace.as_deref(),
            watches: Some(&watches),
            ..Setting::new(&self.context.own_namespace, &rules, &catalog)
        };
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
        // An object whose reference or marks were removed may have another owner, so that write is judged too.
        let is_reset = matches!(&ruling.verdict.action, Action::Write(edit) if edit.marks.reference.is_none() && edit.marks.tracking.is_none());
        let version = if is_reset { String::new() } else { judged_version(&version, &case) };
        let until_due =
            ruling.verdict.due.filter(|due| *due > now || matches!(ruling.verdict.action, Action::Write(_)));
        let again_in =
            until_due.map(|due| duration::between(Timestamp::now(), due)).into_iter().chain(poll_interval(&case)).min();
        let has_failed =
            case.answers.iter().any(|(_, answer)| matches!(answer, Answer::Unknown(doubt) if !doubt.not_installed));
        let outcome = Outcome {
            standings: Some(ruling.standings(&case)),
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
        if edit.unlink.is_some() {
            tracing::info!(
                rule,
                kind = key.resource.kind.kind,
                namespace = meta.namespace,
                name = meta.name,
                why = verdict.why,
                "removed an owner reference"
            );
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

    pub(super) fn note_failure(&self, key: &Key, error: &Error) {
        if !error.is_outdated() {
            tracing::warn!(%error, kind = key.resource.kind.kind, namespace = &*key.namespace, name = &*key.name, "cannot reconcile an object");
        }
        self.update(|index| index.record(key, Outcome { has_failed: true, ..Outcome::default() }));
    }
}
