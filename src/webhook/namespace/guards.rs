//! What keeps a drain safe while it runs. Any Pod can call these routes, so none has a side effect.

use std::sync::Arc;

use json_patch::jsonptr::PointerBuf;
use serde_json::{Value, json};

use super::{deleted_namespace, hold, not_yet, survey};
use crate::api::keys;
use crate::api::meta::{Head, Meta, OwnerRef};
use crate::api::rule::TypeRef;
use crate::api::teardown::Teardown;
use crate::cluster::Result;
use crate::cluster::kinds::NAMESPACES;
use crate::decide::field_path::items;
use crate::decide::teardown::hold::{HELD_RETRY_SECONDS, waiting_message};
use crate::decide::teardown::{finalizers, ledger};
use crate::decide::text::{counted, is_namespace_name};
use crate::webhook::review::{Reply, Review};
use crate::webhook::{Context, Webhook};

/// How many owners are read in search of one that is being deleted.
const MAX_OWNERS_READ: usize = 12;

/// The fail-closed entry. It is reached when the first one let the DELETE through, or could not be called.
pub async fn latch(context: &Context, review: Review<Head>) -> Result<Reply> {
    let Some(namespace) = deleted_namespace(&review).filter(|_| !review.request.dry_run) else {
        return Ok(Reply::allow());
    };
    Ok(match context.cluster.teardown_of(namespace).await? {
        None => Reply::allow(),
        Some(teardown) if teardown.is_released() => Reply::allow(),
        Some(teardown) => hold::settled(&teardown).unwrap_or_else(|| {
            not_yet(&review.request.user_info, HELD_RETRY_SECONDS, waiting_message(&teardown, false))
        }),
    })
}

/// Puts the label back rather than refusing, so that a tool which replaces the whole Namespace keeps working.
pub async fn keep_label(context: &Context, review: Review<Head>) -> Result<Reply> {
    let request = &review.request;
    let (Some(Head { metadata: old, .. }), Some(Head { metadata: new, .. })) = (&request.old_object, &request.object)
    else {
        return Ok(Reply::allow());
    };
    if new.label(keys::DRAINING) == Some("true")
        || old.is_deleting()
        || context.cluster.teardown_of(old).await?.is_none()
    {
        return Ok(Reply::allow());
    }
    let operation = if new.labels.is_empty() {
        json!({"op": "add", "path": "/metadata/labels", "value": {keys::DRAINING: "true"}})
    } else {
        json!({"op": "add", "path": PointerBuf::from_tokens(["metadata", "labels", keys::DRAINING]), "value": "true"})
    };
    let patch = serde_json::from_value(json!([operation])).unwrap_or_default();
    Ok(Reply::patch(patch).warning([format!(
        "the label {} stays while the namespace has a Teardown; see: orderly status {}",
        keys::DRAINING,
        old.name
    )]))
}

/// Refuses what would undo the drain, and lets cleanup create all else.
pub async fn guard_create(context: &Context, review: Review<Head>) -> Result<Reply> {
    let request = &review.request;
    let Some(Head { metadata: object, .. }) = &request.object else { return Ok(Reply::allow()) };
    let Some(namespace) = context.cluster.meta(NAMESPACES.named(&request.namespace)).await? else {
        return Ok(Reply::allow());
    };
    let status = context
        .cluster
        .teardown_of(&namespace)
        .await?
        .filter(|teardown| !Teardown::is_cancelled(teardown))
        .and_then(|teardown| teardown.status);
    match status.and_then(|status| ledger::would_undo(&status, &request.kind, &object.name)) {
        Some(why) if !belongs_to_deletion(context, object, &namespace.name).await? => Ok(Reply::deny(
            403,
            format!("namespace {0} is being deleted: {why}. See: orderly status {0}", namespace.name),
        )),
        _ => Ok(Reply::allow()),
    }
}

/// Whether any owner of the object, near or far, is being deleted.
async fn belongs_to_deletion(context: &Context, object: &Meta, namespace: &str) -> Result<bool> {
    let catalog = context.discovery.cached();
    let mut owners: Vec<OwnerRef> = object.owner_references.clone();
    for _ in 0..MAX_OWNERS_READ {
        let Some(owner) = owners.pop() else { break };
        let Ok(resource) = catalog.resolve(&TypeRef::new(&owner.api_version, &owner.kind)) else { continue };
        match context.cluster.meta(resource.at(namespace, &owner.name)).await?.filter(|found| found.uid == owner.uid) {
            Some(found) if found.is_deleting() => return Ok(true),
            Some(found) => owners.extend(found.owner_references),
            None => {}
        }
    }
    Ok(false)
}

/// Removing `kubernetes` by hand ends the namespace and leaves its objects in etcd, out of everybody's sight.
pub async fn warn_of_finalize(webhook: &Arc<Webhook>, review: Review<Value>) -> Result<Reply> {
    let request = &review.request;
    let has_finalizer = |namespace: &Value| {
        items(&namespace["spec"]["finalizers"]).iter().any(|name| name == finalizers::NAMESPACE_CONTENT)
    };
    let old = request
        .old_object
        .as_ref()
        .filter(|old| has_finalizer(old) && !request.object.as_ref().is_some_and(has_finalizer));
    // An empty name would mean every namespace.
    let Some(Meta { name, .. }) = old.and_then(Meta::of).filter(|old| is_namespace_name(&old.name)) else {
        return Ok(Reply::allow());
    };
    // Only a count: the caller may not be the API server.
    let stranded = match survey::contents(webhook, &name).await {
        Some(left) if !left.items.is_empty() => format!("strands {}", counted(left.items.len(), "object")),
        Some(left) if left.is_complete() && left.stale.is_empty() => return Ok(Reply::allow()),
        _ => "may strand objects".to_owned(),
    };
    Ok(Reply::allow().warning([format!(
        "finalizing namespace {name} by hand {stranded}: nothing cleans them up, and they come back if the name is used again. Prefer: orderly status {name}, then orderly abandon {name}"
    )]))
}
