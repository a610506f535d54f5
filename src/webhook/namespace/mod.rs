//! Reviews that concern a namespace's deletion: look, rehearse, latch, hold, and the guards of a drain.

mod guards;
mod hold;
mod start;
mod survey;

use tokio::sync::Semaphore;

pub use self::guards::{guard_create, keep_label, latch, warn_of_finalize};
use super::Webhook;
use super::review::{Reply, Review};
use crate::api::keys;
use crate::api::meta::{Head, Meta};
use crate::api::user::User;
use crate::cluster::Result;
use crate::decide::teardown::hold::is_control_plane;
use crate::decide::teardown::reach::Treatment;

/// Each held request takes a seat from the API server's other clients.
const MAX_HOLDS: usize = 8;

/// What bounds this replica's share of the API server.
pub struct Gate {
    holds: Semaphore,
    surveys: survey::Surveys,
}

impl Default for Gate {
    fn default() -> Self {
        Self { holds: Semaphore::new(MAX_HOLDS), surveys: survey::Surveys::default() }
    }
}

/// Reached only through the secret path.
pub async fn delete(webhook: &std::sync::Arc<Webhook>, review: Review<Head>) -> Result<Reply> {
    let context = &webhook.context;
    let Some(namespace) = deleted_namespace(&review) else { return Ok(Reply::allow()) };
    // A label in the review may be out of date, so the record is always read.
    if let Some(teardown) = context.cluster.teardown_of(namespace).await? {
        return hold::hold(webhook, &review, namespace, teardown).await;
    }
    match context.reach.treatment(namespace, &context.own_namespace) {
        Treatment::Ignore => Ok(Reply::allow()),
        Treatment::Warn => Ok(start::preview(webhook, namespace, "Orderly only observes; it would have").await),
        Treatment::Drain if review.request.dry_run => {
            Ok(start::preview(webhook, namespace, "Orderly would first have").await)
        }
        Treatment::Drain => start::start(webhook, &review, namespace).await,
    }
}

/// None if there is nothing to decide: it is already Terminating, or this is Orderly's own rehearsal.
fn deleted_namespace(review: &Review<Head>) -> Option<&Meta> {
    let request = &review.request;
    let is_rehearsal = request.dry_run && request.user_info.extra.contains_key(keys::REHEARSAL);
    let is_delete = request.operation == "DELETE" && request.kind.is("", "Namespace") && !is_rehearsal;
    request.old_object.as_ref().map(|head| &head.metadata).filter(|namespace| is_delete && !namespace.is_deleting())
}

/// The control plane's controllers get a conflict, which they queue again without stopping a worker.
fn not_yet(user: &User, seconds: u32, message: String) -> Reply {
    if is_control_plane(user) { Reply::deny(409, message) } else { Reply::retry(seconds, message) }
}
