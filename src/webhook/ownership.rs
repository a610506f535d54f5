//! Reviews of new objects: adoption, and enforcement.

use std::time::Duration;

use super::Context;
use super::review::{Reply, Request, Review};
use crate::api::meta::{Head, Meta};
use crate::cluster::Result;
use crate::decide::ownership::adopt::{adopt, unasked};
use crate::decide::ownership::case::{Case, Pending, Setting};
use crate::decide::ownership::enforce;
use crate::decide::ownership::marks::{Edit, Marks};
use crate::metrics::METRICS;

/// Kept back from the deadline, to answer with what is known when a look-up hangs.
const TIME_TO_ANSWER: Duration = Duration::from_millis(200);

/// Drops the bookkeeping that a copy or a restore brought along.
pub fn forget(review: &Review<Head>) -> Reply {
    let object = review.request.object.as_ref().map(|head| &head.metadata);
    object.map_or_else(Reply::allow, |object| Reply::patch(Edit::forget(object).patch(object)))
}

pub async fn own(context: &Context, mut review: Review<Head>) -> Result<Reply> {
    let api_version = review.request.object.as_ref().map(|head| head.api_version.clone()).unwrap_or_default();
    let Some(brought) = created(&mut review.request) else { return Ok(Reply::allow()) };
    let forgetting = Marks::any_on(&brought).then(|| Edit::forget(&brought));
    let mut patch = forgetting.as_ref().map(|edit| edit.patch(&brought)).unwrap_or_default();
    let object = forgetting.map(|edit| edit.applied_to(&brought)).unwrap_or(brought);

    // Whatever goes wrong, the object is let in, and the reconciler adopts it later.
    let edit = decide(context, &review, &object, adopt).await.unwrap_or_else(|error| {
        tracing::warn!(%error, namespace = object.namespace, "could not adopt at creation");
        None
    });
    if let Some(edit) = edit.flatten() {
        patch.0.extend(edit.patch(&object).0);
        patch.0.extend(edit.field_manager(&object, &api_version));
        if !review.request.dry_run {
            METRICS.count_adoption(edit.marks.rule.as_deref().unwrap_or_default(), "admission");
        }
    }
    Ok(Reply::patch(patch))
}

pub async fn enforce(context: &Context, mut review: Review<Head>) -> Result<Reply> {
    let Some(object) = created(&mut review.request) else { return Ok(Reply::allow()) };
    let verdict = decide(context, &review, &object, enforce::enforce).await?.unwrap_or_default();
    let reply = if verdict.denials.is_empty() { Reply::allow() } else { Reply::deny(403, verdict.denials.join("; ")) };
    Ok(reply.warning(verdict.warnings))
}

/// The new object. Whatever its creator wrote there, it has no UID yet and its namespace is the request's.
fn created(request: &mut Request<Head>) -> Option<Meta> {
    let mut object = request.object.take().filter(|_| request.operation == "CREATE")?.metadata;
    object.namespace = if request.kind.is("", "Namespace") { String::new() } else { request.namespace.clone() };
    (object.uid, object.deletion_timestamp) = (String::new(), None);
    Some(object)
}

/// None if no rule matches.
async fn decide<T>(
    context: &Context,
    review: &Review<Head>,
    object: &Meta,
    decision: fn(&Case<'_>) -> Pending<T>,
) -> Result<Option<T>> {
    let request = &review.request;
    let rules = context.rulebook.borrow().clone();
    let matched = rules.matching(&request.kind, object);
    if matched.is_empty() {
        return Ok(None);
    }
    let session = context.owners.session();
    let is_selective = matched.iter().any(|matched| !matched.rule.matcher.namespace_selector.is_empty());
    let namespace = if is_selective { session.namespace(&object.namespace).await? } else { None };
    let catalog = context.discovery.cached();
    let setting = Setting {
        namespace: namespace.as_deref(),
        requester: Some(&request.user_info),
        ..Setting::new(&context.own_namespace, &rules, &catalog)
    };
    let mut case = Case::new(&request.kind, object, &matched, setting);
    Ok(Some(session.settle_by(review.lookup_deadline(TIME_TO_ANSWER), &mut case, decision, unasked).await))
}
