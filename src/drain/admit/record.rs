//! Reviews of Teardowns: only Orderly writes the record, and what people add to it bears their names.

use std::sync::Arc;

use json_patch::Patch;
use serde_json::json;

use super::Context;
use crate::admission::AdmissionPhase::{Mutating, Validating};
use crate::admission::{AdmissionResponse, Review, Route, Webhook, WebhookConfig};
use crate::api::rule::FailurePolicy::Fail;
use crate::api::{Teardown, keys};
use crate::drain::decide::update::validate_update;

pub fn stamp_webhook(context: &Arc<Context>) -> Webhook {
    let configs = |context: &Context| {
        let config =
            WebhookConfig::new("stamp").rule(&["UPDATE"], keys::GROUP, &["teardowns", "releaseteardowns"], "Cluster");
        vec![config.on_failure(Fail).unless_by(&context.own_user)]
    };
    Webhook::new(Mutating, Route::new("/teardowns/stamp"), context, configs, async |_, review| Ok(stamp(&review)))
}

pub fn protect_webhook(context: &Arc<Context>) -> Webhook {
    let configs = |context: &Context| {
        let config =
            WebhookConfig::new("protect").rule(&["CREATE"], keys::GROUP, &["teardowns", "releaseteardowns"], "Cluster");
        let config = config.rule(&["UPDATE"], keys::GROUP, &["teardowns/status", "releaseteardowns/status"], "Cluster");
        let config = config.rule(&["CREATE", "UPDATE"], keys::GROUP, &["helddeletions"], "Cluster");
        vec![config.on_failure(Fail).unless_by(&context.own_user)]
    };
    Webhook::new(Validating, Route::new("/teardowns/protect"), context, configs, async |context, review| {
        Ok(protect(&context, &review))
    })
}

fn protect(context: &Context, review: &Review) -> AdmissionResponse {
    if review.request.user_info.username == context.own_user {
        return AdmissionResponse::allow();
    }
    let why = match review.request.kind.kind.as_str() {
        "HeldDeletion" => "only Orderly can write a HeldDeletion. To keep its object, delete the HeldDeletion",
        "ReleaseTeardown" => {
            "only Orderly can create a ReleaseTeardown or write its status. To start one, uninstall the release"
        }
        _ => "only Orderly can create a Teardown or write its status. To start one, delete the namespace",
    };
    AdmissionResponse::deny(403, why)
}

fn stamp(review: &Review<Teardown>) -> AdmissionResponse {
    let request = &review.request;
    let (Some(old), Some(new)) = (&request.old_object, &request.object) else { return AdmissionResponse::allow() };
    match validate_update(old, new, &request.user_info.username) {
        Ok(spec) => {
            // Field by field, with `add`, so that fields of later versions survive and absent ones do not matter.
            let (given, wanted) = (json!(new.spec), json!(spec));
            let fields = ["abandon", "actionBy", "actionReason", "warnings"];
            let changed = fields.into_iter().filter(|field| given[field] != wanted[field]);
            let operations =
                changed.map(|field| json!({"op": "add", "path": format!("/spec/{field}"), "value": wanted[field]}));
            let operations = operations.filter_map(|operation| serde_json::from_value(operation).ok());
            AdmissionResponse::patch(Patch(operations.collect()))
        }
        Err(why) => AdmissionResponse::deny(400, why),
    }
}
