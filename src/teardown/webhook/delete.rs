//! The DELETE of a namespace: start its drain, or hold the client while that runs.

use std::sync::Arc;

use super::{Context, deleted_namespace, hold, start};
use crate::admission::AdmissionPhase::Mutating;
use crate::admission::{AdmissionResponse, OnError, Review, Route, Webhook, WebhookConfig};
use crate::api::Selector;
use crate::k8s::Result;
use crate::teardown::decide::Treatment;

pub fn webhook(context: &Arc<Context>) -> Webhook {
    let route =
        Route { is_secret: true, timeout_seconds: 30, on_error: OnError::Retry, ..Route::new("/namespaces/delete") };
    let configs = |context: &Context| {
        let config = WebhookConfig::new("teardown").rule(&["DELETE"], "", &["namespaces"], "Cluster");
        context.unless_off(config.unprotected_namespaces(Selector::default(), &context.own_namespace))
    };
    Webhook::new(Mutating, route, context, configs, async |context, review| delete(&context, review).await)
}

async fn delete(context: &Arc<Context>, review: Review) -> Result<AdmissionResponse> {
    let Some(namespace) = deleted_namespace(&review) else { return Ok(AdmissionResponse::allow()) };
    // A label in the review may be out of date, so the record is always read.
    if let Some(teardown) = context.cluster.teardown_of(namespace).await? {
        return hold::hold(context, &review, namespace, teardown).await;
    }
    match context.mode.treatment(namespace, &context.own_namespace) {
        Treatment::Ignore => Ok(AdmissionResponse::allow()),
        Treatment::Warn => Ok(start::preview(context, namespace, "Orderly only observes; it would have").await),
        Treatment::Drain if review.request.dry_run => {
            Ok(start::preview(context, namespace, "Orderly would first have").await)
        }
        Treatment::Drain => start::start(context, &review, namespace).await,
    }
}
