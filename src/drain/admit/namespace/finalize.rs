//! Warns whoever finalizes a namespace by hand.

use std::sync::Arc;

use k8s_openapi::api::core::v1::NamespaceSpec;
use serde_json::Value;

use super::{Context, config, preflight};
use crate::admission::{AdmissionResponse, Review, WebhookConfig};
use crate::api::builtin::{spec_of, view};
use crate::api::{Meta, Selector};
use crate::drain::decide::waiting::{CONTROLLER_MANAGER, NAMESPACE_CONTROLLER};
use crate::k8s::Result;
use crate::relations::finalizers;
use crate::util::text::{counted, is_namespace_name};

pub fn matches(context: &Context) -> Option<WebhookConfig> {
    let config = config(context, "finalize")?.resources(&["UPDATE"], "", &["namespaces/finalize"]);
    let config = config.unprotected_namespaces(Selector::default(), &context.own_namespace);
    Some(config.unless_by("by-hand", &[NAMESPACE_CONTROLLER, CONTROLLER_MANAGER]))
}

/// Removing `kubernetes` by hand ends the namespace and leaves its objects in etcd, out of everybody's sight.
pub async fn warn(context: Arc<Context>, review: Review<Value>) -> Result<AdmissionResponse> {
    let request = &review.request;
    let has_finalizer = |namespace: &Value| {
        let spec: NamespaceSpec = view(spec_of(namespace));
        spec.finalizers.iter().flatten().any(|name| name == finalizers::NAMESPACE_CONTENT)
    };
    let is_kept = request.object.as_ref().is_some_and(has_finalizer);
    let old = request.old_object.as_ref().filter(|old| has_finalizer(old) && !is_kept);
    // An empty name would mean every namespace.
    let Some(Meta { name, .. }) = old.and_then(Meta::of).filter(|old| is_namespace_name(&old.name)) else {
        return Ok(AdmissionResponse::allow());
    };
    // Only a count: the caller may not be the API server.
    let stranded = match preflight::contents(&context, &name).await {
        Some(left) if !left.items.is_empty() => format!("strands {}", counted(left.items.len(), "object")),
        Some(left) if left.is_complete() && left.stale.is_empty() => return Ok(AdmissionResponse::allow()),
        _ => "may strand objects".to_owned(),
    };
    Ok(AdmissionResponse::allow().warning([format!(
        "finalizing namespace {name} by hand {stranded}: nothing cleans them up, and they come back if the name is used again. Prefer: orderly status {name}, then orderly abandon {name}"
    )]))
}
