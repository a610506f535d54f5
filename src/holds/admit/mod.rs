//! The webhooks that hold what a terminating object needs.

mod crd;
pub mod delete;
mod finder;
mod labeller;
pub mod needs;
mod search;
mod wave;

use std::ops::Deref;
use std::sync::Arc;

use self::finder::Lists;
use self::wave::Waves;
use super::decide::needs::holdable;
use super::holders::HolderLists;
use crate::admission::WebhookConfig;
use crate::api::{Resource, keys};
use crate::drain::admit::{self, rehearsal};

pub struct Context {
    shared: Arc<admit::Context>,
    holders: HolderLists,
    listed: Lists,
    waves: Waves,
}

impl Deref for Context {
    type Target = admit::Context;

    fn deref(&self) -> &Self::Target {
        &self.shared
    }
}

impl Context {
    pub fn new(shared: Arc<admit::Context>) -> Self {
        Self { shared, holders: HolderLists::default(), listed: Lists::default(), waves: Waves::default() }
    }
}

pub fn rehearsals(context: &admit::Context) -> Option<WebhookConfig> {
    Some(labelled(context, rehearsal::config(context, "held-rehearsal")?, &["DELETE"], |_| true))
}

/// Adds the labelled objects of the kinds that can be held.
fn labelled(
    context: &admit::Context,
    config: WebhookConfig,
    operations: &[&str],
    is_wanted: fn(&Resource) -> bool,
) -> WebhookConfig {
    let mapper = context.discovery.cached();
    let (custom, built_in): (Vec<_>, Vec<_>) =
        holdable(&mapper).filter(|it| is_wanted(it)).partition(|it| it.is_custom());
    config.kinds(operations, built_in).groups_of(operations, custom).objects_labelled(keys::HELD)
}
