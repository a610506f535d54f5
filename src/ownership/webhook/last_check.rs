//! Reviews of the garbage collector's DELETE of an object that has Orderly's reference.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use super::Context;
use crate::admission::AdmissionPhase::Mutating;
use crate::admission::{AdmissionResponse, OnError, Review, Route, Webhook, WebhookConfig};
use crate::api::{Meta, Operator, OwnerRef, PartialObjectMetadata, Requirement, Resource, Selector, keys};
use crate::k8s::events::Event;
use crate::k8s::{Error, Result};
use crate::ownership::copies::{NotSaved, undo_note};
use crate::ownership::decide::last_check::{Kept, Outcome, last_check, unsaved};
use crate::ownership::decide::saved::saving_rule;
use crate::ownership::decide::{Dependent, Environment, prefilter};
use crate::runtime::metrics::METRICS;
use crate::runtime::tasks;
use crate::util::duration::backoff;

/// Kept back from the deadline, to remove the reference and leave an Event.
const TIME_TO_KEEP: Duration = Duration::from_secs(1);

// These make about 40 s in all, which is longer than the API server spends on one request.
const CONFIRMATION_TRIES: u32 = 11;
const FIRST_PAUSE: Duration = Duration::from_millis(20);

/// The check may list a namespace's workloads, so it runs off the review thread.
pub fn webhook(context: &Arc<Context>) -> Webhook {
    let route = Route { is_secret: true, on_error: OnError::Conflict, ..Route::new("/last-check") };
    Webhook::new(Mutating, route, context, configs, async |context, review| {
        context.background.run(check(context.clone(), review)).await
    })
}

/// References outlast their rule, so the kinds that are most often linked are covered even with no rule.
fn configs(context: &Context) -> Vec<WebhookConfig> {
    let (rules, mapper) = (context.rule_set.borrow().clone(), context.discovery.cached());
    let matched = rules.kinds().filter_map(|kind| mapper.preferred(kind).ok());
    let matched = matched.map(|resource| (resource.kind.group.as_str(), resource.plural.as_str()));
    let usual = [("", "secrets"), ("", "configmaps"), ("", "persistentvolumeclaims"), ("batch", "jobs")];
    let kinds: BTreeSet<(&str, &str)> = matched.chain(usual).collect();
    vec![for_garbage_collector("last-check", context, kinds).when("linked-by-orderly", prefilter::may_be_linked())]
}

/// The garbage collector's DELETE of these groups and resources, outside draining namespaces.
pub(super) fn for_garbage_collector(name: &str, context: &Context, kinds: BTreeSet<(&str, &str)>) -> WebhookConfig {
    let not_draining =
        Requirement { key: keys::DRAINING.to_owned(), operator: Operator::NotIn, values: vec!["true".to_owned()] };
    let namespaces = Selector { match_expressions: vec![not_draining], ..Selector::default() };
    let config = WebhookConfig::new(name)
        .unprotected_namespaces(namespaces, &context.own_namespace)
        .when("garbage-collector", prefilter::BY_GARBAGE_COLLECTOR);
    kinds.into_iter().fold(config, |config, (group, plural)| config.rule(&["DELETE"], group, &[plural], "*"))
}

async fn check(context: Arc<Context>, review: Review) -> Result<AdmissionResponse> {
    let request = &review.request;
    let deleted = request.old_object.as_ref().filter(|_| request.operation == "DELETE" && !request.dry_run);
    let Some(PartialObjectMetadata { metadata: object, .. }) = deleted else { return Ok(AdmissionResponse::allow()) };
    let (rules, mapper) = (context.rule_set.borrow().clone(), context.discovery.cached());
    let resource = mapper.preferred(&request.kind).map_err(|_| Error::Impossible("the object's kind is not known"))?;
    let batch = context.background_owners.batch();
    let namespace = batch.namespace(&object.namespace).await?;
    let env = Environment::new(&context.own_namespace, &rules, &mapper).in_namespace(namespace.as_deref());
    let mut dependent = Dependent::new(&request.kind, object, &rules.matching(&request.kind, object), env);
    let outcome = batch.resolve_by(review.lookup_deadline(TIME_TO_KEEP), &mut dependent, last_check, |_| None).await;

    let (outcome, saved) = match saving_rule(&dependent).filter(|_| matches!(outcome, Outcome::Delete(_))) {
        Some(rule) => match context.copies.save(&context.background.cluster, resource, object, &rule).await {
            Ok(saved) => (outcome, Some(saved)),
            Err(why @ NotSaved::Changed) => (Outcome::Retry(why.to_string()), None),
            Err(why) => (unsaved(&dependent, format!("no copy can be saved: {why}")), None),
        },
        None => (outcome, None),
    };
    // Tenants can write the annotation, so only the name of a real rule becomes a metric's label.
    let rule = rules.get(object.annotation(keys::RULE)).map(|rule| rule.name.to_string()).unwrap_or_default();
    let report = Report { resource: resource.clone(), object: object.clone(), rule };
    // A refusal is a 409 with no Retry-After: a garbage collector that waits collects nothing else.
    Ok(match outcome {
        Outcome::NotOurs => AdmissionResponse::allow(),
        Outcome::Retry(why) => AdmissionResponse::deny(409, format!("Orderly keeps this object for now: {why}")),
        Outcome::Keep(kept) => {
            let Kept { owner, cause, why, edit } = *kept;
            context.background.cluster.patch(resource, object, &edit.patch(object)).await?;
            let message = format!("Kept, although {owner} is deleted: {why}");
            report.publish(&context, cause, "Kept", &message).await;
            AdmissionResponse::deny(409, message)
        }
        Outcome::Delete(owner) => {
            if context.confirming.lock().insert(object.uid.clone()) {
                tasks::spawn_finite(
                    "deletion report",
                    report.once_deleted(context.clone(), owner, undo_note(saved.as_ref())),
                );
            }
            AdmissionResponse::allow()
        }
    })
}

struct Report {
    resource: Arc<Resource>,
    object: Meta,
    rule: String,
}

impl Report {
    /// Another webhook may still refuse the DELETE, so it is reported only once the object is seen to go.
    async fn once_deleted(self, context: Arc<Context>, owner: OwnerRef, undo: String) {
        let Self { resource, object, .. } = &self;
        for tries in 1..=CONFIRMATION_TRIES {
            tokio::time::sleep(backoff(tries, FIRST_PAUSE, Duration::MAX)).await;
            if context.background.cluster.is_going(resource, object).await.unwrap_or(false) {
                let rule = object.annotation(keys::RULE).filter(|rule| !rule.is_empty());
                let rule = rule.map_or_else(|| "Orderly".to_owned(), |rule| format!("OwnershipRule {rule}"));
                let subject = format!("{}/{}", resource.kind.kind, object.name);
                let message = format!(
                    "Kubernetes deleted {subject} with its owner {owner}, by the reference that {rule} set{undo}"
                );
                self.publish(&context, "deleted", "GarbageCollected", &message).await;
                break;
            }
        }
        context.confirming.lock().remove(&object.uid);
    }

    async fn publish(&self, context: &Context, outcome: &str, reason: &str, message: &str) {
        let Self { resource, object, rule } = self;
        METRICS.last_checks.get_or_create(&[("rule", rule.clone()), ("outcome", outcome.to_owned())]).inc();
        let Meta { namespace, name, .. } = object;
        tracing::info!(rule, kind = resource.kind.kind, namespace, name, outcome, "{message}");
        let event = Event { resource, object, is_warning: false, reason, message };
        if let Err(error) = context.background.cluster.publish_or_in(event, &context.own_namespace).await {
            tracing::warn!(%error, namespace = object.namespace, "cannot leave an Event");
        }
    }
}
