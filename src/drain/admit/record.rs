//! Only Orderly writes a Teardown, and what people add to it bears their names.

use std::sync::Arc;

use json_patch::Patch;
use serde_json::json;

use super::Context;
use crate::admission::{AdmissionResponse, Review, WebhookConfig};
use crate::api::{Teardown, keys};
use crate::drain::decide::update::validate_update;
use crate::k8s::kinds::{HELD_DELETIONS, NAMESPACES, RELEASE_TEARDOWNS, TEARDOWNS};
use crate::k8s::{Cluster, Result};

/// None if another review was first.
pub(super) async fn create(cluster: &Cluster, teardown: &Teardown) -> Result<Option<Teardown>> {
    let (mut object, resource) = (json!(teardown), teardown.resource());
    json_patch::merge(&mut object, &json!({"kind": resource.kind.kind}));
    match cluster.create(resource, "", &object).await {
        Err(error) if error.is_conflict() => Ok(None),
        created => created.map(Some),
    }
}

pub fn edits(context: &Context) -> [WebhookConfig; 1] {
    [context.unless_own(WebhookConfig::new("stamp").kinds(&["UPDATE"], [&*TEARDOWNS, &*RELEASE_TEARDOWNS]))]
}

pub fn writes(context: &Context) -> [WebhookConfig; 1] {
    let config = WebhookConfig::new("protect")
        .kinds(&["CREATE"], [&*TEARDOWNS, &*RELEASE_TEARDOWNS, &*HELD_DELETIONS])
        .resources(&["UPDATE"], keys::GROUP, &["teardowns/status", "releaseteardowns/status", "helddeletions"]);
    [context.unless_own(config)]
}

pub async fn protect(context: Arc<Context>, review: Review) -> Result<AdmissionResponse> {
    if review.request.user_info.username == context.own_user {
        return Ok(AdmissionResponse::allow());
    }
    let why = match review.request.kind.kind.as_str() {
        "HeldDeletion" => "only Orderly can write a HeldDeletion. To keep its object, delete the HeldDeletion",
        "ReleaseTeardown" => {
            "only Orderly can create a ReleaseTeardown or write its status. To start one, uninstall the release"
        }
        _ => "only Orderly can create a Teardown or write its status. To start one, delete the namespace",
    };
    Ok(AdmissionResponse::deny(403, why))
}

pub async fn stamp(context: Arc<Context>, review: Review<Teardown>) -> Result<AdmissionResponse> {
    let request = &review.request;
    let (Some(old), Some(new)) = (&request.old_object, &request.object) else { return Ok(AdmissionResponse::allow()) };
    // It matters only once the drain has ended.
    let is_active = !old.is_released() || {
        let namespace = context.cluster.meta(NAMESPACES.named(&old.spec.namespace.name)).await?;
        namespace.is_some_and(|it| it.uid == old.spec.namespace.uid && !it.is_deleting())
    };
    Ok(match validate_update(old, new, &request.user_info.username, is_active) {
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
    })
}
