//! Reviews of new objects: adoption, and enforcement.

use std::sync::Arc;
use std::time::Duration;

use super::{Context, configs};
use crate::admission::{AdmissionResponse, Request, Review, WebhookConfig};
use crate::api::Meta;
use crate::api::rule::FailurePolicy::{Fail, Ignore};
use crate::k8s::Result;
use crate::ownership::decide::adopt::{adopt, unasked};
use crate::ownership::decide::{Dependent, Edit, Environment, OwnershipAnnotations, Pending, copy, enforce, prefilter};
use crate::runtime::metrics::METRICS;

/// Kept back from the deadline, to respond with what is known when a lookup hangs.
const TIME_TO_ANSWER: Duration = Duration::from_millis(200);

/// It ignores the rules' selectors, because Kubernetes deletes a copy that keeps our reference within a second.
pub fn copies(context: &Context) -> Option<WebhookConfig> {
    Some(configs::for_adopted_kinds("copies", "CREATE", context)?.when("has-bookkeeping", prefilter::has_annotations()))
}

pub fn adopted(context: &Context) -> Vec<WebhookConfig> {
    let rules = context.rule_set.borrow().clone();
    let rules = rules.rules().filter(|rule| rule.acts()).map(|rule| (&**rule, Ignore, prefilter::could_match(rule)));
    configs::for_rules("own", rules, context)
}

pub fn enforced(context: &Context) -> Vec<WebhookConfig> {
    let rules = context.rule_set.borrow().clone();
    let rules = rules.rules().filter(|rule| rule.enforces());
    let rules =
        rules.map(|rule| (&**rule, if rule.fails_closed() { Fail } else { Ignore }, prefilter::could_enforce(rule)));
    let configs = configs::for_rules("enforce", rules, context);
    configs.into_iter().map(|config| config.when("not-left-alone", prefilter::not_left_alone())).collect()
}

/// Drops Orderly's annotations and reference from a copy or a restore.
pub async fn forget(context: Arc<Context>, mut review: Review) -> Result<AdmissionResponse> {
    let Some(object) = created(&mut review.request) else { return Ok(AdmissionResponse::allow()) };
    Ok(AdmissionResponse::patch(forgetting(&context, &review, &object).await.patch(&object)))
}

async fn forgetting(context: &Context, review: &Review, object: &Meta) -> Edit {
    decide(context, review, object, copy::on_create).await.ok().flatten().unwrap_or_else(|| Edit::forget(object))
}

pub async fn own(context: Arc<Context>, mut review: Review) -> Result<AdmissionResponse> {
    let api_version = review.request.object.as_ref().map(|head| head.api_version.clone()).unwrap_or_default();
    let Some(brought) = created(&mut review.request) else { return Ok(AdmissionResponse::allow()) };
    let forgetting =
        if OwnershipAnnotations::any_on(&brought) { Some(forgetting(&context, &review, &brought).await) } else { None };
    let mut patch = forgetting.as_ref().map(|edit| edit.patch(&brought)).unwrap_or_default();
    let object = forgetting.map(|edit| edit.applied_to(&brought)).unwrap_or(brought);

    // Whatever goes wrong, the object is let in, and the reconciler adopts it later.
    let edit = decide(&context, &review, &object, adopt).await.unwrap_or_else(|error| {
        tracing::warn!(%error, namespace = object.namespace, "could not adopt at creation");
        None
    });
    if let Some(edit) = edit.flatten() {
        patch.0.extend(edit.patch(&object).0);
        patch.0.extend(edit.field_manager(&object, &api_version));
        if !review.request.dry_run {
            METRICS.count_adoption(edit.stored.rule.as_deref().unwrap_or_default(), "admission");
        }
    }
    Ok(AdmissionResponse::patch(patch))
}

pub async fn enforce(context: Arc<Context>, mut review: Review) -> Result<AdmissionResponse> {
    let Some(object) = created(&mut review.request) else { return Ok(AdmissionResponse::allow()) };
    let decision = decide(&context, &review, &object, enforce::enforce).await?.unwrap_or_default();
    let reply = if decision.denials.is_empty() {
        AdmissionResponse::allow()
    } else {
        AdmissionResponse::deny(403, decision.denials.join("; "))
    };
    Ok(reply.warning(decision.warnings))
}

/// The new object. Whatever its creator wrote there, it has no UID yet and its namespace is the request's.
fn created(request: &mut Request) -> Option<Meta> {
    let mut object = request.object.take().filter(|_| request.operation == "CREATE")?.metadata;
    object.namespace = if request.kind.is("", "Namespace") { String::new() } else { request.namespace.clone() };
    (object.uid, object.deletion_timestamp) = (String::new(), None);
    Some(object)
}

/// None if no rule matches.
async fn decide<T>(
    context: &Context,
    review: &Review,
    object: &Meta,
    decision: fn(&Dependent<'_>) -> Pending<T>,
) -> Result<Option<T>> {
    let request = &review.request;
    let rules = context.rule_set.borrow().clone();
    let matched = rules.matching(&request.kind, object);
    if matched.is_empty() {
        return Ok(None);
    }
    let batch = context.owners.batch();
    let is_selective = matched.iter().any(|matched| !matched.rule.matcher.namespace_selector.is_empty());
    let namespace = if is_selective { batch.namespace(&object.namespace).await? } else { None };
    let mapper = context.discovery.cached();
    let env = Environment::new(&context.own_namespace, &rules, &mapper);
    let env = Environment { namespace: namespace.as_deref(), requester: Some(&request.user_info), ..env };
    let mut dependent = Dependent::new(&request.kind, object, &matched, env);
    Ok(Some(batch.resolve_by(review.lookup_deadline(TIME_TO_ANSWER), &mut dependent, decision, unasked).await))
}
