//! What keeps a drain safe while it runs. Any Pod can call these routes, so none has a side effect.

use std::sync::Arc;

use k8s_openapi::api::core::v1::NamespaceSpec;
use serde_json::Value;

use super::{Context, deleted_namespace, not_yet, preflight, waiting};
use crate::admission::AdmissionPhase::{Mutating, Validating};
use crate::admission::{AdmissionResponse, OnError, Review, Route, Webhook, WebhookConfig};
use crate::api::builtin::{spec_of, view};
use crate::api::{FailurePolicy, Meta, Selector, keys};
use crate::drain::decide::finalizers;
use crate::drain::decide::waiting::{WAITED_RETRY_SECONDS, waiting_message};
use crate::k8s::Result;
use crate::util::text::{counted, is_namespace_name};

/// It fails closed, so that a draining namespace cannot go Terminating while Orderly is down.
pub fn latch_webhook(context: &Arc<Context>) -> Webhook {
    let route = Route { timeout_seconds: 10, on_error: OnError::Retry, ..Route::new("/namespaces/latch") };
    let configs = |context: &Context| {
        let config = WebhookConfig::new("latch").rule(&["DELETE"], "", &["namespaces"], "Cluster");
        context.unless_off(config.objects_labelled(keys::DRAINING).on_failure(FailurePolicy::Fail))
    };
    Webhook::new(Mutating, route, context, configs, async |context, review| latch(&context, review).await)
}

/// It fails open, so that the label can be removed by hand while Orderly is down.
pub fn label_webhook(context: &Arc<Context>) -> Webhook {
    let configs = |context: &Context| {
        let config = WebhookConfig::new("label").rule(&["UPDATE"], "", &["namespaces"], "Cluster");
        context.unless_off(config.objects_labelled(keys::DRAINING).unless_by(&context.own_user))
    };
    Webhook::new(Mutating, Route::new("/namespaces/label"), context, configs, async |context, review| {
        keep_label(&context, review).await
    })
}

/// It fails closed, so a failed call shows its URL. That is why it has no secret path, and starts nothing.
pub fn required_webhook(context: &Arc<Context>) -> Webhook {
    let route = Route { timeout_seconds: 10, on_error: OnError::Retry, ..Route::new("/namespaces/required") };
    let configs = |context: &Context| {
        let config = WebhookConfig::new("required").rule(&["DELETE"], "", &["namespaces"], "Cluster");
        let config = config.unprotected_namespaces(Selector::default(), &context.own_namespace);
        let config = config.objects_with_label(keys::TEARDOWN, "required").on_failure(FailurePolicy::Fail);
        context.mode.drains().then_some(config).into_iter().collect()
    };
    Webhook::new(Validating, route, context, configs, async |context, review| require_drain(&context, review).await)
}

pub fn finalize_webhook(context: &Arc<Context>) -> Webhook {
    const BY_HAND: &str = "!(request.userInfo.?username.orValue('') in ['system:serviceaccount:kube-system:namespace-controller', 'system:kube-controller-manager'])";
    let route = Route { timeout_seconds: 10, is_untyped: true, ..Route::new("/namespaces/finalize") };
    let configs = |context: &Context| {
        let config = WebhookConfig::new("finalize").rule(&["UPDATE"], "", &["namespaces/finalize"], "Cluster");
        let config = config.unprotected_namespaces(Selector::default(), &context.own_namespace);
        context.unless_off(config.when("by-hand", BY_HAND))
    };
    Webhook::new(Validating, route, context, configs, async |context, review| warn_of_finalize(&context, review).await)
}

/// Called when the `teardown` webhook let the DELETE through, or could not be called.
async fn latch(context: &Context, review: Review) -> Result<AdmissionResponse> {
    let Some(namespace) = deleted_namespace(&review).filter(|_| !review.request.dry_run) else {
        return Ok(AdmissionResponse::allow());
    };
    Ok(match context.cluster.teardown_of(namespace).await? {
        None => AdmissionResponse::allow(),
        Some(teardown) if teardown.is_released() => AdmissionResponse::allow(),
        Some(teardown) => waiting::settled(&teardown).unwrap_or_else(|| {
            not_yet(&review.request.user_info, WAITED_RETRY_SECONDS, waiting_message(&teardown, false))
        }),
    })
}

async fn require_drain(context: &Context, review: Review) -> Result<AdmissionResponse> {
    let Some(namespace) = deleted_namespace(&review).filter(|_| !review.request.dry_run) else {
        return Ok(AdmissionResponse::allow());
    };
    if context.cluster.teardown_of(namespace).await?.is_some_and(|teardown| teardown.is_released()) {
        return Ok(AdmissionResponse::allow());
    }
    let (name, label) = (&namespace.name, keys::TEARDOWN);
    let message = format!(
        "namespace {name} is labelled {label}=required, and has not been drained. To delete it without a drain: kubectl label --overwrite namespace {name} {label}=skip"
    );
    Ok(not_yet(&review.request.user_info, 1, message))
}

/// Puts the label back rather than refusing, so that a tool which replaces the whole Namespace keeps working.
async fn keep_label(context: &Context, review: Review) -> Result<AdmissionResponse> {
    let request = &review.request;
    let (Some(old), Some(new)) = (&request.old_object, &request.object) else { return Ok(AdmissionResponse::allow()) };
    let (old, new) = (&old.metadata, &new.metadata);
    let has_label = new.label(keys::DRAINING) == Some("true");
    if has_label || old.is_deleting() || context.cluster.teardown_of(old).await?.is_none() {
        return Ok(AdmissionResponse::allow());
    }
    let (label, name) = (keys::DRAINING, &old.name);
    let warning = format!("the label {label} stays while the namespace has a Teardown; see: orderly status {name}");
    Ok(AdmissionResponse::set("labels", &new.labels, label, "true").warning([warning]))
}

/// Removing `kubernetes` by hand ends the namespace and leaves its objects in etcd, out of everybody's sight.
async fn warn_of_finalize(context: &Arc<Context>, review: Review<Value>) -> Result<AdmissionResponse> {
    let request = &review.request;
    let has_finalizer = |namespace: &Value| {
        let spec: NamespaceSpec = view(spec_of(namespace));
        spec.finalizers.iter().flatten().any(|name| name == finalizers::NAMESPACE_CONTENT)
    };
    let is_kept = request.object.as_ref().is_some_and(has_finalizer);
    let old = request.old_object.as_ref().filter(|old| has_finalizer(old) && !is_kept);
    // An empty name would mean every namespace.
    let Some(Meta { name, .. }) = old.and_then(Meta::of).filter(|old| is_namespace_name(&old.name)) else {
        return Ok(AdmissionResponse::allow());
    };
    // Only a count: the caller may not be the API server.
    let stranded = match preflight::contents(context, &name).await {
        Some(left) if !left.items.is_empty() => format!("strands {}", counted(left.items.len(), "object")),
        Some(left) if left.is_complete() && left.stale.is_empty() => return Ok(AdmissionResponse::allow()),
        _ => "may strand objects".to_owned(),
    };
    Ok(AdmissionResponse::allow().warning([format!(
        "finalizing namespace {name} by hand {stranded}: nothing cleans them up, and they come back if the name is used again. Prefer: orderly status {name}, then orderly abandon {name}"
    )]))
}
