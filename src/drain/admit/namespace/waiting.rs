//! A DELETE of a namespace that already has its Teardown.

use std::time::{Duration, Instant};

use jiff::Timestamp;
use serde_json::json;

use super::Context;
use crate::admission::{AdmissionResponse, Review};
use crate::api::{Meta, Teardown, keys};
use crate::drain::admit::put_off;
use crate::drain::decide::waiting::{self, SHORT_RETRY_SECONDS, waiting_message};
use crate::inventory::Interest;
use crate::k8s::kinds::TEARDOWNS;
use crate::relations::installers::is_reconciler;

const AFTER_FAILED_READ: Duration = Duration::from_millis(500);

/// Reserved before the deadline for the last read.
const TIME_TO_ANSWER: Duration = Duration::from_millis(500);

/// The answer that needs no waiting, if there is one.
pub fn settled(teardown: &Teardown) -> Option<AdmissionResponse> {
    if teardown.is_cancelled() {
        Some(AdmissionResponse::deny(409, waiting::cancelled_message(teardown)))
    } else {
        teardown.is_released().then(|| AdmissionResponse::allow().warning(teardown.spec.warnings.clone()))
    }
}

/// Keeps the client waiting while the drain runs, so that its few retries last for minutes.
pub async fn wait(context: &Context, review: &Review, namespace: &Meta, mut teardown: Teardown) -> AdmissionResponse {
    let request = &review.request;
    if request.dry_run && !teardown.is_cancelled() {
        let warning = (!teardown.is_released()).then(|| waiting_message(&teardown, true));
        return AdmissionResponse::allow().warning(warning);
    }
    let comes_back = waiting::comes_back(&request.user_info, namespace);
    let permit = context.seat(&request.user_info).filter(|_| !comes_back);
    let wanted = if permit.is_some() { waiting::wait_for(&teardown, Timestamp::now()) } else { Duration::ZERO };
    let end = (Instant::now() + wanted).min(review.lookup_deadline(TIME_TO_ANSWER));
    let mut changes = None;
    loop {
        if let Some(response) = settled(&teardown) {
            return response;
        }
        let next_version = async {
            let interest = Interest::new(&TEARDOWNS, "", teardown.name());
            changes.get_or_insert_with(|| context.changes.of([interest])).changed().await;
            loop {
                match context.cluster.teardown_of(namespace).await {
                    Ok(read) => return read,
                    Err(_) => tokio::time::sleep(AFTER_FAILED_READ).await,
                }
            }
        };
        match context.wait_until(end, next_version).await {
            None => break,
            Some(Some(fresh)) => teardown = fresh,
            // Whoever removed the record meant to stop the deletion, so this client must not start another.
            Some(None) => {
                let message =
                    format!("the Teardown of namespace {} was deleted, which stopped its drain", namespace.name);
                return AdmissionResponse::deny(409, message);
            }
        }
    }
    if is_reconciler(&request.user_info, namespace) && waiting::is_worth_noting(&teardown) {
        annotate(context, &teardown, keys::RECONCILER_ASKED, Some(review.arrived)).await;
    }
    let seconds = if context.stopping.is_cancelled() || comes_back {
        waiting::WAITED_RETRY_SECONDS
    } else {
        announce_retry(context, &teardown, waiting::retry_seconds(&teardown, permit.is_some(), Timestamp::now())).await
    };
    put_off(&request.user_info, namespace, seconds, waiting_message(&teardown, true))
        .warning(teardown.spec.warnings.clone())
}

/// Tells the controller to leave the final DELETE to this client. If that fails, the client gets a short pause instead.
async fn announce_retry(context: &Context, teardown: &Teardown, seconds: u32) -> u32 {
    let deadline = waiting::client_deadline(seconds, Timestamp::now());
    if deadline <= waiting::stored_client_deadline(teardown) {
        return seconds;
    }
    if annotate(context, teardown, keys::CLIENT_EXPECTED, deadline).await { seconds } else { SHORT_RETRY_SECONDS }
}

/// False if that failed, as when the record has changed.
async fn annotate(context: &Context, teardown: &Teardown, key: &str, time: Option<Timestamp>) -> bool {
    let patch = json!({"metadata": {"annotations": {key: time}}});
    let write = context.cluster.merge_metadata(TEARDOWNS.named(teardown.name()), teardown.version(), patch);
    matches!(tokio::time::timeout(TIME_TO_ANSWER, write).await, Ok(Ok(())))
}
