//! The label of a draining namespace, and the webhook that refuses its DELETE for as long as it has that.

use std::sync::Arc;

use super::{Context, config, deleted_namespace, waiting};
use crate::admission::{AdmissionResponse, Review, WebhookConfig};
use crate::api::keys;
use crate::drain::admit::put_off;
use crate::drain::decide::waiting::{WAITED_RETRY_SECONDS, waiting_message};
use crate::k8s::Result;
use crate::k8s::kinds::NAMESPACES;

pub fn deletes(context: &Context) -> Option<WebhookConfig> {
    Some(config(context, "latch")?.kinds(&["DELETE"], [&*NAMESPACES]).objects_labelled(keys::DRAINING))
}

pub fn updates(context: &Context) -> Option<WebhookConfig> {
    let config = config(context, "label")?.kinds(&["UPDATE"], [&*NAMESPACES]);
    Some(context.unless_own(config.objects_labelled(keys::DRAINING)))
}

/// Called when the `teardown` webhook let the DELETE through, or could not be called.
pub async fn refuse(context: Arc<Context>, review: Review) -> Result<AdmissionResponse> {
    let Some(namespace) = deleted_namespace(&review).filter(|_| !review.request.dry_run) else {
        return Ok(AdmissionResponse::allow());
    };
    Ok(match context.cluster.teardown_of(namespace).await? {
        None => AdmissionResponse::allow(),
        Some(teardown) if teardown.is_released() => AdmissionResponse::allow(),
        Some(teardown) => waiting::settled(&teardown).unwrap_or_else(|| {
            put_off(&review.request.user_info, namespace, WAITED_RETRY_SECONDS, waiting_message(&teardown, false))
        }),
    })
}

/// Puts the label back rather than refusing, so that a tool which replaces the whole Namespace keeps working.
pub async fn keep_label(context: Arc<Context>, review: Review) -> Result<AdmissionResponse> {
    let request = &review.request;
    let (Some(old), Some(new)) = (&request.old_object, &request.object) else { return Ok(AdmissionResponse::allow()) };
    let (old, new) = (&old.metadata, &new.metadata);
    let has_label = new.label(keys::DRAINING) == Some("true");
    if has_label || old.is_deleting() || context.cluster.teardown_of(old).await?.is_none() {
        return Ok(AdmissionResponse::allow());
    }
    let (label, name) = (keys::DRAINING, &old.name);
    let warning = format!("the label {label} stays while the namespace has a Teardown; see: orderly status {name}");
    Ok(AdmissionResponse::set("labels", &new.labels, label, "true").warning([warning]))
}
