//! Refuses a deletion by Orderly's reference until the copy that its rule asks for exists.
//!
//! The last check saves the copy, but must fail open, since its path is secret. This route has no side effect, so
//! it can fail closed: while Orderly is down, the garbage collector waits.

use std::sync::Arc;

use super::Context;
use super::last_check::for_garbage_collector;
use crate::admission::AdmissionPhase::Validating;
use crate::admission::{AdmissionResponse, Review, Route, Webhook, WebhookConfig};
use crate::api::{FailurePolicy, PartialObjectMetadata, keys};
use crate::k8s::Result;
use crate::ownership::decide::{OwnershipAnnotations, prefilter};

/// Keeps each list of names far below CEL's limit on an expression.
const RULES_PER_CONFIG: usize = 100;

pub fn webhook(context: &Arc<Context>) -> Webhook {
    // If Orderly hangs, each call holds one of the garbage collector's few workers for this long.
    let route = Route { timeout_seconds: 2, ..Route::new("/saved") };
    Webhook::new(Validating, route, context, configs, async |context, review| check(&context, review).await)
}

fn configs(context: &Context) -> Vec<WebhookConfig> {
    let (rules, mapper) = (context.rule_set.borrow().clone(), context.discovery.cached());
    let saving: Vec<_> = rules.rules().filter(|rule| rule.save_for.is_some()).collect();
    let configs = saving.chunks(RULES_PER_CONFIG).enumerate().map(|(index, rules)| {
        let kinds = rules.iter().flat_map(|rule| &rule.matcher.kinds).filter_map(|kind| mapper.resolve(kind).ok());
        let kinds = kinds.map(|resource| (resource.kind.group.as_str(), resource.plural.as_str())).collect();
        let names: Vec<&str> = rules.iter().map(|rule| &*rule.name).collect();
        for_garbage_collector(&format!("saved-{index}"), context, kinds)
            .on_failure(FailurePolicy::Fail)
            .when("linked-by-saving-rule", prefilter::linked_only_by(&names))
    });
    configs.collect()
}

async fn check(context: &Context, review: Review) -> Result<AdmissionResponse> {
    let request = &review.request;
    let deleted = request.old_object.as_ref().filter(|_| !request.dry_run);
    let Some(PartialObjectMetadata { metadata: object, .. }) = deleted else { return Ok(AdmissionResponse::allow()) };
    let rules = context.rule_set.borrow().clone();
    let is_wanted = rules.get(object.annotation(keys::RULE)).is_some_and(|rule| rule.save_for.is_some())
        && OwnershipAnnotations::of(object).attached(object).is_some();
    if !is_wanted {
        return Ok(AdmissionResponse::allow());
    }
    let (copies, cluster, uid) = (context.copies.clone(), context.background.cluster.clone(), object.uid.clone());
    let copy = context.background.run(async move { copies.find(&cluster, &uid).await }).await?;
    let is_saved = copy.is_some_and(|(_, saved)| saved.is_of(object));
    // Kubernetes deletes all that is in a Terminating namespace, with or without a reference.
    if is_saved || context.owners.batch().namespace(&object.namespace).await?.is_some_and(|home| home.is_deleting()) {
        return Ok(AdmissionResponse::allow());
    }
    Ok(AdmissionResponse::deny(409, "Orderly keeps this object for now: no copy of it has been saved".to_owned()))
}
