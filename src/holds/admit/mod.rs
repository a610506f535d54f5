//! The webhooks that hold what a terminating object needs.

pub mod delete;
pub mod needs;

use std::ops::Deref;
use std::sync::Arc;

use tokio::sync::Semaphore;

use crate::admission::WebhookConfig;
use crate::api::{Operator, Requirement, RestMapper, keys};
use crate::drain::admit::{self, rehearsal};
use crate::drain::decide::waiting::NAMESPACE_CONTROLLER;
use crate::holds::live::{self, Holds};
use crate::k8s::Cluster;

pub struct Context {
    shared: Arc<admit::Context>,
    wide_lists: Semaphore,
}

impl Deref for Context {
    type Target = admit::Context;

    fn deref(&self) -> &Self::Target {
        &self.shared
    }
}

impl Context {
    pub fn new(shared: Arc<admit::Context>) -> Self {
        Self { shared, wide_lists: Semaphore::new(4) }
    }
}

pub fn rehearsals(context: &admit::Context) -> Option<WebhookConfig> {
    Some(rehearsal::config(context, "held-rehearsal")?.kinds(&["DELETE"], live::kinds()).objects_labelled(keys::HELD))
}

/// Leaves out the namespaces in which nothing is held, as far as the API server can tell them.
fn config(context: &Context, name: &str) -> WebhookConfig {
    let mut selector = context.uninstalls_reach();
    let (key, values) = (keys::DRAINING.to_owned(), vec!["true".to_owned()]);
    selector.match_expressions.push(Requirement { key, operator: Operator::NotIn, values });
    let config = WebhookConfig::new(name).unprotected_namespaces(selector, &context.own_namespace);
    // It deletes only in Terminating namespaces.
    config.unless_by("not-terminating", &[NAMESPACE_CONTROLLER])
}

fn holds<'a>(context: &'a Context, cluster: &'a Cluster, mapper: &'a RestMapper) -> Holds<'a> {
    Holds { cluster, ..Holds::new(context, mapper) }
}
