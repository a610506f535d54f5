//! The reviews of a namespace's deletion.

pub mod create;
pub mod delete;
pub mod finalize;
pub mod latch;
mod preflight;
mod start;
mod waiting;

pub use self::preflight::Preflights;
use super::Context;
use crate::admission::{Review, WebhookConfig};
use crate::api::Meta;
use crate::drain::decide::TeardownMode;
use crate::drain::rehearsal::is_rehearsal;

/// None if Orderly takes no part in deleting namespaces.
fn config(context: &Context, name: &str) -> Option<WebhookConfig> {
    WebhookConfig::new(name).only_if(context.mode != TeardownMode::Off)
}

/// The namespace to be deleted. None if it is already Terminating, or if this is Orderly's own rehearsal.
fn deleted_namespace(review: &Review) -> Option<&Meta> {
    let request = &review.request;
    let is_delete =
        request.operation == "DELETE" && request.kind.is("", "Namespace") && !is_rehearsal(&request.user_info);
    request.old_object.as_ref().map(|old| &old.metadata).filter(|namespace| is_delete && !namespace.is_deleting())
}
