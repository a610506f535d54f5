//! Denies the DELETE that Orderly sends only to hear other webhooks' answers. No other request comes here.

use std::sync::Arc;

use serde_json::json;

use super::Context;
use crate::admission::AdmissionPhase::Validating;
use crate::admission::{AdmissionResponse, Review, Route, Webhook, WebhookConfig};
use crate::api::{FailurePolicy, Resource, keys};
use crate::drain::rehearsal;
use crate::k8s::kinds::{CRDS, NAMESPACES};

/// It fails closed, so that the DELETE is denied whatever becomes of Orderly meanwhile.
pub fn webhook(context: &Arc<Context>) -> Webhook {
    webhook_at("/rehearsal", context, |context| {
        Vec::from_iter(config(context, rehearsal::WEBHOOK, &[&NAMESPACES, &CRDS]))
    })
}

pub fn webhook_at(path: &'static str, context: &Arc<Context>, configs: fn(&Context) -> Vec<WebhookConfig>) -> Webhook {
    let route = Route { timeout_seconds: 15, ..Route::new(path) };
    Webhook::new(Validating, route, context, configs, async |_, review: Review| {
        let delay = rehearsal::delay(&review.request.user_info).unwrap_or_default();
        tokio::time::sleep(delay).await;
        Ok(AdmissionResponse::deny(403, "this DELETE was only Orderly's rehearsal"))
    })
}

pub fn config(context: &Context, name: &str, kinds: &[&Arc<Resource>]) -> Option<WebhookConfig> {
    let is_marked = format!("{} in request.userInfo.?extra.orValue({{}})", json!(keys::REHEARSAL));
    let config = WebhookConfig::new(name).on_failure(FailurePolicy::Fail).when("rehearsal", is_marked);
    let config =
        kinds.iter().fold(config, |config, kind| config.rule(&["DELETE"], &kind.kind.group, &[&kind.plural], "*"));
    (context.mode.drains() && context.may_impersonate).then_some(config)
}
