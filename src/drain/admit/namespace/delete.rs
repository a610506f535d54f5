//! The DELETE of a namespace: start its drain, or keep the client waiting while that runs.

use std::sync::Arc;

use super::{Context, config, deleted_namespace, start, waiting};
use crate::admission::{AdmissionResponse, Review, WebhookConfig};
use crate::api::{Selector, keys};
use crate::drain::admit::not_yet;
use crate::drain::decide::{TeardownMode, Treatment, protect};
use crate::k8s::Result;
use crate::k8s::kinds::NAMESPACES;

fn deletes(context: &Context, name: &str) -> Option<WebhookConfig> {
    let config = config(context, name)?.kinds(&["DELETE"], [&*NAMESPACES]);
    Some(config.unprotected_namespaces(Selector::default(), &context.own_namespace))
}

pub fn of_any(context: &Context) -> Option<WebhookConfig> {
    deletes(context, "start")
}

pub fn of_draining(context: &Context) -> Option<WebhookConfig> {
    Some(deletes(context, "teardown")?.objects_labelled(keys::DRAINING))
}

pub fn of_required(context: &Context) -> Option<WebhookConfig> {
    deletes(context, "required")?.objects_with_label(keys::TEARDOWN, "required").only_if(context.mode.drains())
}

pub async fn wait(context: Arc<Context>, review: Review) -> Result<AdmissionResponse> {
    let Some(namespace) = deleted_namespace(&review) else { return Ok(AdmissionResponse::allow()) };
    match context.cluster.teardown_of(namespace).await? {
        Some(teardown) => Ok(waiting::wait(&context, &review, namespace, teardown).await),
        // The label is left over from an earlier drain. `start_or_wait` comes next.
        None => Ok(AdmissionResponse::allow()),
    }
}

pub async fn start_or_wait(context: Arc<Context>, review: Review) -> Result<AdmissionResponse> {
    let Some(namespace) = deleted_namespace(&review) else { return Ok(AdmissionResponse::allow()) };
    let is_latched = namespace.labels.contains_key(keys::DRAINING);
    let treatment = context.mode.treatment(namespace, &context.own_namespace);
    // A label in the review may be out of date, so the record is always read.
    let unreadable = match context.cluster.teardown_of(namespace).await {
        Ok(Some(teardown)) => return Ok(waiting::wait(&context, &review, namespace, teardown).await),
        Ok(None) => None,
        Err(error) if is_latched || (treatment == Treatment::Drain && !error.is_lasting()) => return Err(error),
        Err(error) => Some(error),
    };
    if let Some(why) = protect::of_namespace(namespace).filter(|_| context.mode != TeardownMode::Observe) {
        return Ok(start::refuse(namespace, why));
    }
    match (treatment, unreadable) {
        (Treatment::Ignore, _) => Ok(AdmissionResponse::allow()),
        (Treatment::Warn, _) => Ok(start::preview(&context, namespace, &review.request.user_info).await),
        (Treatment::Drain, Some(error)) => {
            Ok(start::undrained(namespace, &format!("it cannot read Teardowns ({error})")))
        }
        (Treatment::Drain, None) if review.request.dry_run => {
            Ok(start::preview(&context, namespace, &review.request.user_info).await)
        }
        (Treatment::Drain, None) => start::start(&context, &review, namespace).await,
    }
}

pub async fn require_drain(context: Arc<Context>, review: Review) -> Result<AdmissionResponse> {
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
