//! The webhooks that give an object its owner, enforce that it has one, and check again before it is deleted.

mod configs;
mod create;
mod last_check;
mod saved;

use std::collections::HashSet;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::watch;

use super::copies::Copies;
use super::decide::RuleSet;
use super::lookup::OwnerLookup;
use crate::admission::{Background, Webhook};
use crate::k8s::Discovery;

pub struct Context {
    pub discovery: Arc<Discovery>,
    /// For the review thread.
    pub owners: OwnerLookup,
    pub background: Background,
    pub background_owners: Arc<OwnerLookup>,
    pub copies: Arc<Copies>,
    pub rule_set: watch::Receiver<Arc<RuleSet>>,
    pub own_namespace: String,
    /// The UIDs of objects whose DELETE was let through and has not been seen to succeed yet.
    pub confirming: Mutex<HashSet<String>>,
}

/// The API server calls mutating webhooks in this order.
pub fn all(context: Context) -> Vec<Webhook> {
    let context = Arc::new(context);
    [last_check::webhook, create::forget_webhook, create::own_webhook, create::enforce_webhook, saved::webhook]
        .map(|webhook| webhook(&context))
        .into()
}
