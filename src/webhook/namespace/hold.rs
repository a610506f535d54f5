//! A DELETE of a namespace that already has its Teardown.

use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::not_yet;
use crate::api::meta::{Head, Meta};
use crate::api::teardown::Teardown;
use crate::cluster::Result;
use crate::decide::teardown::hold::{
    HELD_RETRY_SECONDS, UNHELD_RETRY_SECONDS, cancelled_message, has_just_begun, hold_for, is_control_plane,
    waiting_message,
};
use crate::webhook::Webhook;
use crate::webhook::review::{Reply, Review};

const FIRST_POLL: Duration = Duration::from_millis(50);
const SLOWEST_POLL: Duration = Duration::from_millis(500);

/// How long the first request waits for the controller's first status, so that its answer can say what is awaited.
const FIRST_STATUS: Duration = Duration::from_secs(3);

/// Kept back from the deadline for the last read.
const TIME_TO_ANSWER: Duration = Duration::from_millis(500);

/// The answer that needs no waiting, if there is one.
pub fn settled(teardown: &Teardown) -> Option<Reply> {
    if teardown.is_cancelled() {
        Some(Reply::deny(409, cancelled_message(teardown)))
    } else {
        teardown.is_released().then(|| Reply::allow().warning(teardown.spec.warnings.clone()))
    }
}

/// Keeps the client waiting while the drain runs, so that its few retries last for minutes.
pub async fn hold(webhook: &Webhook, review: &Review<Head>, namespace: &Meta, mut teardown: Teardown) -> Result<Reply> {
    let (context, request) = (&webhook.context, &review.request);
    if request.dry_run && !teardown.is_cancelled() {
        return Ok(Reply::allow().warning((!teardown.is_released()).then(|| waiting_message(&teardown, true))));
    }
    let seat = webhook.gate.holds.try_acquire().ok().filter(|_| !is_control_plane(&request.user_info));
    let wanted = if seat.is_some() { hold_for(&teardown, Timestamp::now()) } else { Duration::ZERO };
    let is_first = has_just_begun(&teardown, review.arrived);
    let wanted = if is_first { wanted.min(FIRST_STATUS) } else { wanted };
    let end = (Instant::now() + wanted).min(review.lookup_deadline(TIME_TO_ANSWER));
    let mut pause = FIRST_POLL;
    loop {
        if let Some(reply) = settled(&teardown) {
            return Ok(reply);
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
                Ok(None) => return Ok(Reply::deny(409, format!("the Teardown of namespace {} was deleted, which stopped its drain", namespace.name))),
                Err(_) => {}
            },
        }
        if is_first && teardown.status.is_some() && !teardown.is_cancelled() {
            break;
        }
        pause = (pause * 2).min(SLOWEST_POLL);
    }
    let seconds = if seat.is_some() { HELD_RETRY_SECONDS } else { UNHELD_RETRY_SECONDS };
    Ok(not_yet(&request.user_info, seconds, waiting_message(&teardown, true)).warning(teardown.spec.warnings.clone()))
}
