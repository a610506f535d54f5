//! Keeps Orderly's reference through a PUT.
//!
//! With the plugin `OwnerReferencesPermissionEnforcement`, only a user who may delete an object may change its owner
//! references. So a PUT that passes on plain Kubernetes would be refused for dropping Orderly's. Users who may delete
//! the object never come here, and Orderly and the garbage collector are among them.

use std::sync::Arc;

use super::{Context, configs};
use crate::admission::{AdmissionResponse, Review, WebhookConfig};
use crate::k8s::Result;
use crate::ownership::decide::{prefilter, reference};

pub fn matches(context: &Context) -> Option<WebhookConfig> {
    let config = configs::for_adopted_kinds("replace", "UPDATE", context)?;
    Some(config.when("drops-reference", prefilter::drops_reference_without_right()))
}

pub async fn carry_over(context: Arc<Context>, Review { request, .. }: Review) -> Result<AdmissionResponse> {
    let patch = request.old_object.zip(request.object).and_then(|(old, new)| {
        let edit = reference::carry_over(&old.metadata, &new.metadata, &context.rule_set.borrow())?;
        let mut patch = edit.patch(&new.metadata);
        patch.0.extend(edit.field_manager(&new.metadata, &new.api_version));
        Some(patch)
    });
    Ok(AdmissionResponse::patch(patch.unwrap_or_default()))
}
