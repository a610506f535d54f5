//! Keeps Orderly's reference through a PUT.
//!
//! With the plugin `OwnerReferencesPermissionEnforcement`, only a user who may delete an object may change its owner
//! references. So a PUT that passes on plain Kubernetes would be refused for dropping Orderly's. Users who may delete
//! the object never come here, and Orderly and the garbage collector are among them.

use std::sync::Arc;

use super::{Context, configs};
use crate::admission::AdmissionPhase::Mutating;
use crate::admission::{AdmissionResponse, Request, Review, Route, Webhook};
use crate::ownership::decide::{prefilter, reference};

pub fn webhook(context: &Arc<Context>) -> Webhook {
    let configs = |context: &Context| {
        let config = configs::for_adopted_kinds("replace", "UPDATE", context);
        Vec::from_iter(config.map(|config| config.when("drops-reference", prefilter::drops_reference_without_right())))
    };
    Webhook::new(Mutating, Route::new("/replace"), context, configs, async |context, review: Review| {
        Ok(carry_over(&context, review.request).unwrap_or_else(AdmissionResponse::allow))
    })
}

fn carry_over(context: &Context, request: Request) -> Option<AdmissionResponse> {
    let (old, new) = request.old_object.zip(request.object)?;
    let edit = reference::carry_over(&old.metadata, &new.metadata, &context.rule_set.borrow())?;
    let mut patch = edit.patch(&new.metadata);
    patch.0.extend(edit.field_manager(&new.metadata, &new.api_version));
    Some(AdmissionResponse::patch(patch))
}
