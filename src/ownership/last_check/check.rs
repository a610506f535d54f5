//! The last check of one object: read it, decide, and keep or delete it.

use std::sync::Arc;

use super::Context;
use crate::api::{Meta, OwnerRef, Resource, keys};
use crate::k8s::Result;
use crate::k8s::client::ObjectRef;
use crate::k8s::events::Event;
use crate::ownership::copies::{NotSaved, undo_note};
use crate::ownership::decide::last_check::{Kept, Outcome, last_check, unsaved};
use crate::ownership::decide::saved::saving_rule;
use crate::ownership::decide::{Dependent, Environment};
use crate::ownership::lookup::LookupBatch;
use crate::runtime::metrics::METRICS;
use crate::runtime::queue::log_failure;

impl Context {
    /// Gives the owner, if it is gone and the object must wait. After a failure the garbage collector asks again.
    pub(super) async fn check(
        &self,
        batch: &LookupBatch<'_>,
        at: ObjectRef<'_>,
        resource: &Arc<Resource>,
        waited_for: Option<&str>,
    ) -> Option<OwnerRef> {
        let checked = async {
            let Some(object) = self.cluster.meta(at).await? else { return Ok(None) };
            self.judge(batch, resource, &object, waited_for).await
        };
        checked.await.unwrap_or_else(|error| {
            log_failure(&at, &error, "cannot finish a last check");
            None
        })
    }

    async fn judge(
        &self,
        batch: &LookupBatch<'_>,
        resource: &Resource,
        object: &Meta,
        waited_for: Option<&str>,
    ) -> Result<Option<OwnerRef>> {
        let namespace = batch.namespace(&object.namespace).await?;
        // Kubernetes deletes all that is in a Terminating namespace, with or without a reference.
        if namespace.as_deref().is_some_and(Meta::is_deleting) {
            return Ok(None);
        }
        let (rules, mapper) = (self.rule_set.borrow().clone(), self.discovery.cached());
        let env = Environment::new(&self.own_namespace, &rules, &mapper).in_namespace(namespace.as_deref());
        let mut dependent = Dependent::new(&resource.kind, object, &rules.matching(&resource.kind, object), env);
        let outcome = batch.resolve(&mut dependent, |dependent| last_check(dependent, waited_for), |_| None).await;

        let (outcome, saved) = match saving_rule(&dependent).filter(|_| matches!(outcome, Outcome::Delete(_))) {
            Some(rule) => match self.copies.save(&self.cluster, resource, object, &rule).await {
                Ok(saved) => (outcome, Some(saved)),
                Err(why @ NotSaved::Changed) => (Outcome::Retry(why.to_string()), None),
                Err(why) => (unsaved(&dependent, format!("no copy can be saved: {why}")), None),
            },
            None => (outcome, None),
        };
        // Tenants can write the annotation, so only the name of a real rule becomes a metric's label.
        let rule = rules.get(object.annotation(keys::RULE)).map_or("", |rule| &*rule.name);
        match outcome {
            Outcome::Wait(owner) => return Ok(Some(owner)),
            Outcome::Retry(why) => {
                let Meta { namespace, name, .. } = object;
                tracing::info!(rule, kind = resource.kind.kind, namespace, name, why, "put off a last check");
            }
            Outcome::Keep(kept) => {
                let Kept { owner, cause, why, edit } = *kept;
                self.cluster.patch(resource, object, &edit.patch(object)).await?;
                let message = &format!("Kept, although {owner} is deleted: {why}");
                self.report(rule, cause.word(), Event { resource, object, is_warning: false, reason: "Kept", message })
                    .await;
            }
            Outcome::Delete(owner) if self.delete(resource, object).await? => {
                let by = object.annotation(keys::RULE).filter(|rule| !rule.is_empty());
                let by = by.map_or_else(|| "Orderly".to_owned(), |rule| format!("OwnershipRule {rule}"));
                let (kind, name, undo) = (&resource.kind.kind, &object.name, undo_note(saved.as_ref()));
                let message =
                    &format!("Deleted {kind}/{name} with its owner {owner}, by the reference that {by} set{undo}");
                let event = Event { resource, object, is_warning: false, reason: "GarbageCollected", message };
                self.report(rule, "deleted", event).await;
            }
            Outcome::NotOurs | Outcome::Delete(_) => {}
        }
        Ok(None)
    }

    async fn report(&self, rule: &str, outcome: &str, event: Event<'_>) {
        METRICS.last_checks.get_or_create(&[("rule", rule.to_owned()), ("outcome", outcome.to_owned())]).inc();
        let Meta { namespace, name, .. } = event.object;
        tracing::info!(rule, kind = event.resource.kind.kind, namespace, name, outcome, "{}", event.message);
        self.publish(event).await;
    }
}
