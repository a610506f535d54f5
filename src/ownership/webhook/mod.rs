//! The webhooks that give an object its owner, enforce that it has one, and check again before it is deleted.

mod configs;
mod create;
mod last_check;
mod orphan;
mod replace;

use std::sync::Arc;

use tokio::sync::watch;

use super::decide::RuleSet;
use super::last_check::LastChecks;
use super::lookup::OwnerLookup;
use crate::admission::{Background, Webhook};
use crate::inventory::Discovery;

pub struct Context {
    pub discovery: Arc<Discovery>,
    /// For the review thread.
    pub owners: OwnerLookup,
    pub background: Background,
    pub background_owners: Arc<OwnerLookup>,
    pub last_checks: Arc<LastChecks>,
    pub rule_set: watch::Receiver<Arc<RuleSet>>,
    pub own_namespace: String,
}

/// The API server calls mutating webhooks in this order.
pub fn all(context: Context) -> Vec<Webhook> {
    let context = Arc::new(context);
    [
        last_check::webhook,
        create::forget_webhook,
        create::own_webhook,
        replace::webhook,
        create::enforce_webhook,
        last_check::fail_closed_webhook,
        orphan::delete_webhook,
        orphan::update_webhook,
    ]
    .map(|webhook| webhook(&context))
    .into()
}
