//! A DELETE of a namespace that already has its Teardown.

use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::{Context, not_yet};
use crate::admission::{AdmissionResponse, Review};
use crate::api::{Meta, Teardown};
use crate::k8s::Result;
use crate::teardown::decide::hold::{
    self, HELD_RETRY_SECONDS, UNHELD_RETRY_SECONDS, is_control_plane, waiting_message,
};

const FIRST_POLL: Duration = Duration::from_millis(50);
const SLOWEST_POLL: Duration = Duration::from_millis(500);

/// How long the first request waits for the controller's first status, so that its answer can say what is awaited.
const FIRST_STATUS: Duration = Duration::from_secs(3);

/// Reserved before the deadline for the last read.
const TIME_TO_ANSWER: Duration = Duration::from_millis(500);

/// The answer that needs no waiting, if there is one.
pub fn settled(teardown: &Teardown) -> Option<AdmissionResponse> {
    if teardown.is_cancelled() {
        Some(AdmissionResponse::deny(409, hold::cancelled_message(teardown)))
    } else {
        teardown.is_released().then(|| AdmissionResponse::allow().warning(teardown.spec.warnings.clone()))
    }
}

/// Keeps the client waiting while the drain runs, so that its few retries last for minutes.
pub async fn hold(
    context: &Context,
    review: &Review,
    namespace: &Meta,
    mut teardown: Teardown,
) -> Result<AdmissionResponse> {
    let request = &review.request;
    if request.dry_run && !teardown.is_cancelled() {
        let warning = (!teardown.is_released()).then(|| waiting_message(&teardown, true));
        return Ok(AdmissionResponse::allow().warning(warning));
    }
    let permit = context.limits.holds.try_acquire().ok().filter(|_| !is_control_plane(&request.user_info));
    let wanted = if permit.is_some() { hold::hold_for(&teardown, Timestamp::now()) } else { Duration::ZERO };
    let is_first = hold::has_just_begun(&teardown, review.arrived);
    let wanted = if is_first { wanted.min(FIRST_STATUS) } else { wanted };
    let end = (Instant::now() + wanted).min(review.lookup_deadline(TIME_TO_ANSWER));
    let mut pause = FIRST_POLL;
    loop {
        if let Some(response) = settled(&teardown) {
            return Ok(response);
        }
        let poll = async {
            tokio::time::sleep(pause).await;
            context.cluster.teardown_of(namespace).await
        };
        tokio::select! {
            () = tokio::time::sleep_until(end.into()) => break,
            () = context.stopping.cancelled() => break,
            read = poll => match read {
                Ok(Some(fresh)) => teardown = fresh,
                // Whoever removed the record meant to stop the deletion, so this client must not start another.
                Ok(None) => return Ok(AdmissionResponse::deny(409, format!("the Teardown of namespace {} was deleted, which stopped its drain", namespace.name))),
                Err(_) => {}
            },
        }
        if is_first && teardown.status.is_some() && !teardown.is_cancelled() {
            break;
        }
        pause = (pause * 2).min(SLOWEST_POLL);
    }
    let seconds = if permit.is_some() { HELD_RETRY_SECONDS } else { UNHELD_RETRY_SECONDS };
    Ok(not_yet(&request.user_info, seconds, waiting_message(&teardown, true)).warning(teardown.spec.warnings.clone()))
}
