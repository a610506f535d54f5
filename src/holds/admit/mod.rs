//! The webhooks that hold what a terminating object needs.

pub mod delete;
mod labeller;
pub mod needs;

use std::ops::Deref;
use std::sync::Arc;

use self::labeller::Lists;
use super::holders::HolderLists;
use super::labels;
use crate::admission::WebhookConfig;
use crate::api::{Selector, keys};
use crate::drain::admit::{self, rehearsal};
use crate::drain::decide::waiting::NAMESPACE_CONTROLLER;

pub struct Context {
    shared: Arc<admit::Context>,
    holders: HolderLists,
    listed: Lists,
}

impl Deref for Context {
    type Target = admit::Context;

    fn deref(&self) -> &Self::Target {
        &self.shared
    }
}

impl Context {
    pub fn new(shared: Arc<admit::Context>) -> Self {
        Self { shared, holders: HolderLists::default(), listed: Lists::default() }
    }
}

pub fn rehearsals(context: &admit::Context) -> Option<WebhookConfig> {
    Some(rehearsal::config(context, "held-rehearsal")?.kinds(&["DELETE"], labels::kinds()).objects_labelled(keys::HELD))
}

fn config(context: &Context, name: &str, namespaces: Selector) -> WebhookConfig {
    let config = WebhookConfig::new(name).unprotected_namespaces(namespaces, &context.own_namespace);
    // It deletes only in Terminating namespaces.
    config.unless_by("not-terminating", &[NAMESPACE_CONTROLLER])
}
