//! A CREATE in a draining namespace.

use std::sync::Arc;

use super::{Context, config};
use crate::admission::{AdmissionResponse, Review, WebhookConfig};
use crate::api::{Meta, OwnerRef, PartialObjectMetadata, TypeRef, keys};
use crate::drain::decide::creation::{self, Verdict};
use crate::k8s::Result;
use crate::k8s::kinds::NAMESPACES;

/// How many owners are read in search of one that is being deleted.
const MAX_OWNERS_READ: usize = 12;

pub fn matches(context: &Context) -> Option<WebhookConfig> {
    let mapper = context.discovery.cached();
    let groups = mapper.namespace_content().map(|resource| &*resource.kind.group);
    let config = config(context, "drain")?.groups(&["CREATE"], groups, "Namespaced");
    Some(config.namespaces_labelled(keys::DRAINING).when("not-events", "request.resource.resource != 'events'"))
}

pub async fn review(context: Arc<Context>, review: Review) -> Result<AdmissionResponse> {
    let request = &review.request;
    let Some(PartialObjectMetadata { metadata: object, .. }) = &request.object else {
        return Ok(AdmissionResponse::allow());
    };
    let Some(namespace) = context.cluster.meta(NAMESPACES.named(&request.namespace)).await? else {
        return Ok(AdmissionResponse::allow());
    };
    let Some(teardown) = context.cluster.teardown_of(&namespace).await?.filter(|teardown| !teardown.is_cancelled())
    else {
        return Ok(AdmissionResponse::allow());
    };
    let name = &namespace.name;
    // Some operators look for Kubernetes' own words, "being terminated", and not for the cause.
    let message = |why: String| format!("namespace {name} is being terminated: {why}. See: orderly status {name}");
    let is_deployed = creation::is_deployed(object, name, &request.user_info, request.field_manager());
    Ok(match creation::verdict(&teardown.status.unwrap_or_default(), &request.kind, object, is_deployed) {
        Verdict::Refuse(why) if !belongs_to_deletion(&context, object, name).await? => {
            AdmissionResponse::namespace_terminating(name, message(why))
        }
        Verdict::Warn(why) => AdmissionResponse::allow().warning([message(why)]),
        Verdict::Refuse(_) | Verdict::Allow => AdmissionResponse::allow(),
    })
}

/// Whether any owner of the object, near or far, is being deleted.
async fn belongs_to_deletion(context: &Context, object: &Meta, namespace: &str) -> Result<bool> {
    let mapper = context.discovery.cached();
    let mut owners: Vec<OwnerRef> = object.owner_references.clone();
    for _ in 0..MAX_OWNERS_READ {
        let Some(owner) = owners.pop() else { break };
        let Ok(resource) = mapper.resolve(&TypeRef::new(&owner.api_version, &owner.kind)) else { continue };
        match context.cluster.meta(resource.at(namespace, &owner.name)).await?.filter(|found| found.uid == owner.uid) {
            Some(found) if found.is_deleting() => return Ok(true),
            Some(found) => owners.extend(found.owner_references),
            None => {}
        }
    }
    Ok(false)
}
