//! Denies the DELETE that Orderly sends only to hear other webhooks' answers. No other request comes here.

use std::sync::Arc;

use serde_json::json;

use super::Context;
use crate::admission::AdmissionPhase::Validating;
use crate::admission::{AdmissionResponse, Review, Route, Webhook, WebhookConfig};
use crate::api::{FailurePolicy, Resource, keys};
use crate::drain::{held, rehearsal};
use crate::k8s::kinds::{CRDS, NAMESPACES};

/// It fails closed, so that the DELETE is denied whatever becomes of Orderly meanwhile.
pub fn webhook(context: &Arc<Context>) -> Webhook {
    let route = Route { timeout_seconds: 15, ..Route::new("/rehearsal") };
    Webhook::new(Validating, route, context, configs, async |_, review: Review| {
        let delay = rehearsal::delay(&review.request.user_info).unwrap_or_default();
        tokio::time::sleep(delay).await;
        Ok(AdmissionResponse::deny(403, "this DELETE was only Orderly's rehearsal"))
    })
}

fn configs(context: &Context) -> Vec<WebhookConfig> {
    let config = |name: &str, kinds: &[&Arc<Resource>]| {
        let is_marked = format!("{} in request.userInfo.?extra.orValue({{}})", json!(keys::REHEARSAL));
        let config = WebhookConfig::new(name).on_failure(FailurePolicy::Fail).when("rehearsal", is_marked);
        kinds.iter().fold(config, |config, kind| config.rule(&["DELETE"], &kind.kind.group, &[&kind.plural], "*"))
    };
    let all = [
        config(rehearsal::WEBHOOK, &[&NAMESPACES, &CRDS]),
        config("held-rehearsal", &held::kinds()).objects_labelled(keys::HELD),
    ];
    all.into_iter().filter(|_| context.mode.drains() && context.may_impersonate).collect()
}
