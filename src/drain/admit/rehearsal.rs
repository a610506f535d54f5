//! Denies the DELETE that Orderly sends only to hear other webhooks' answers. No other request comes here.

use std::sync::Arc;

use serde_json::json;

use super::Context;
use crate::admission::{AdmissionResponse, Review, WebhookConfig};
use crate::api::keys;
use crate::drain::rehearsal;
use crate::k8s::Result;
use crate::k8s::kinds::{CRDS, NAMESPACES};

pub fn matches(context: &Context) -> Option<WebhookConfig> {
    Some(config(context, rehearsal::WEBHOOK)?.kinds(&["DELETE"], [&*NAMESPACES, &*CRDS]))
}

/// It matches only rehearsals. None if there are none.
pub fn config(context: &Context, name: &str) -> Option<WebhookConfig> {
    let is_marked = format!("{} in request.userInfo.?extra.orValue({{}})", json!(keys::REHEARSAL));
    WebhookConfig::new(name).when("rehearsal", is_marked).only_if(context.mode.drains() && context.may_impersonate)
}

pub async fn deny(_: Arc<Context>, review: Review) -> Result<AdmissionResponse> {
    tokio::time::sleep(rehearsal::delay(&review.request.user_info).unwrap_or_default()).await;
    Ok(AdmissionResponse::deny(403, "this DELETE was only Orderly's rehearsal"))
}
