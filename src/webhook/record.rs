//! Reviews of Teardowns: only Orderly writes the record, and what people add to it bears their names.

use json_patch::Patch;
use serde_json::json;

use super::Context;
use super::review::{Reply, Review};
use crate::api::meta::Head;
use crate::api::teardown::Teardown;
use crate::decide::teardown::amend::amend;

pub fn protect(context: &Context, review: &Review<Head>) -> Reply {
    if review.request.user_info.username == context.own_user {
        return Reply::allow();
    }
    Reply::deny(403, "only Orderly can create a Teardown or write its status. To start one, delete the namespace")
}

pub fn stamp(review: &Review<Teardown>) -> Reply {
    let request = &review.request;
    let (Some(old), Some(new)) = (&request.old_object, &request.object) else { return Reply::allow() };
    match amend(old, new, &request.user_info.username) {
        Ok(spec) => {
            // Field by field, with `add`, so that fields of later versions survive and absent ones do not matter.
            let (given, wanted) = (json!(new.spec), json!(spec));
            let changed = ["abandon", "actionBy", "actionReason", "warnings"]
                .into_iter()
                .filter(|field| given[field] != wanted[field]);
            let operations =
                changed.map(|field| json!({"op": "add", "path": format!("/spec/{field}"), "value": wanted[field]}));
            Reply::patch(Patch(operations.filter_map(|operation| serde_json::from_value(operation).ok()).collect()))
        }
        Err(why) => Reply::deny(400, why),
    }
}
