//! The DELETE of a namespace: start its drain, or hold the client while that runs.

use std::sync::Arc;

use super::{Context, deleted_namespace, start, waiting};
use crate::admission::AdmissionPhase::{Mutating, Validating};
use crate::admission::{AdmissionResponse, OnError, Review, Route, Webhook, WebhookConfig};
use crate::api::{Selector, keys};
use crate::drain::decide::{TeardownMode, Treatment, protect};
use crate::k8s::Result;

const fn route(path: &'static str) -> Route {
    Route { is_secret: true, timeout_seconds: 30, on_error: OnError::Retry, ..Route::new(path) }
}

fn config(name: &str, context: &Context) -> WebhookConfig {
    let config = WebhookConfig::new(name).rule(&["DELETE"], "", &["namespaces"], "Cluster");
    config.unprotected_namespaces(Selector::default(), &context.own_namespace)
}

/// Validating, so that authorization, mutating webhooks and admission policies have passed as the requester.
pub fn start_webhook(context: &Arc<Context>) -> Webhook {
    let configs = |context: &Context| context.unless_off(config("start", context));
    Webhook::new(Validating, route("/namespaces/start"), context, configs, async |context, review| {
        delete(&context, review).await
    })
}

/// Mutating, so that it comes before the latch.
pub fn hold_webhook(context: &Arc<Context>) -> Webhook {
    let configs = |context: &Context| context.unless_off(config("teardown", context).objects_labelled(keys::DRAINING));
    Webhook::new(Mutating, route("/namespaces/delete"), context, configs, async |context, review| {
        let Some(namespace) = deleted_namespace(&review) else { return Ok(AdmissionResponse::allow()) };
        match context.cluster.teardown_of(namespace).await? {
            Some(teardown) => waiting::wait(&context, &review, namespace, teardown).await,
            // The label is left over from an earlier drain. The validating webhook comes next.
            None => Ok(AdmissionResponse::allow()),
        }
    })
}

async fn delete(context: &Arc<Context>, review: Review) -> Result<AdmissionResponse> {
    let Some(namespace) = deleted_namespace(&review) else { return Ok(AdmissionResponse::allow()) };
    let is_latched = namespace.labels.contains_key(keys::DRAINING);
    let treatment = context.mode.treatment(namespace, &context.own_namespace);
    // A label in the review may be out of date, so the record is always read.
    let unreadable = match context.cluster.teardown_of(namespace).await {
        Ok(Some(teardown)) => return waiting::wait(context, &review, namespace, teardown).await,
        Ok(None) => None,
        Err(error) if is_latched || (treatment == Treatment::Drain && !error.is_lasting()) => return Err(error),
        Err(error) => Some(error),
    };
    if let Some(why) = protect::of_namespace(namespace).filter(|_| context.mode != TeardownMode::Observe) {
        return Ok(start::refuse(namespace, why));
    }
    match (treatment, unreadable) {
        (Treatment::Ignore, _) => Ok(AdmissionResponse::allow()),
        (Treatment::Warn, _) => Ok(start::preview(context, namespace).await),
        (Treatment::Drain, Some(error)) => {
            Ok(start::undrained(namespace, &format!("it cannot read Teardowns ({error})")))
        }
        (Treatment::Drain, None) if review.request.dry_run => Ok(start::preview(context, namespace).await),
        (Treatment::Drain, None) => start::start(context, &review, namespace).await,
    }
}
