//! The DELETE of a CRD, or of a protected object's owner: refuse it, or warn of what goes with it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::json;

use super::{Context, not_yet};
use crate::admission::{AdmissionResponse, Review, WebhookConfig};
use crate::api::{Propagation, keys};
use crate::drain::decide::waiting::NAMESPACE_CONTROLLER;
use crate::drain::decide::{TeardownMode, protect};
use crate::drain::impact;
use crate::drain::rehearsal::is_rehearsal;
use crate::k8s::Result;
use crate::k8s::kinds::{CRDS, NAMESPACES};
use crate::relations::helm::Release;
use crate::relations::impact::Seen;
use crate::relations::impact::reads::Reach;
use crate::relations::marks::is_skipped;
use crate::relations::names::objects::Place;

/// The API server compiles a list of this many UIDs quickly. Past it, every DELETE of their kinds is asked about.
const MAX_UIDS: usize = 1000;
const TIME_TO_ANSWER: Duration = Duration::from_secs(1);

pub fn matches(context: &Context) -> Vec<WebhookConfig> {
    let crds =
        WebhookConfig::new("crd-contents").kinds(&["DELETE"], [&*CRDS]).only_if(context.mode != TeardownMode::Off);
    let owners = context.carriers.borrow().owners.clone();
    let kinds = owners.values().filter(|it| it.kind != CRDS.kind && it.kind != NAMESPACES.kind);
    let uids = json!(owners.keys().collect::<Vec<_>>());
    let is_owner =
        if owners.len() > MAX_UIDS { "true".to_owned() } else { format!("oldObject.metadata.uid in {uids}") };
    let config = WebhookConfig::new("owner").kinds(&["DELETE"], kinds).when("owns-what-is-protected", is_owner);
    crds.into_iter()
        .chain(config.unless_by("not-terminating", &[NAMESPACE_CONTROLLER]).only_if(!owners.is_empty()))
        .collect()
}

pub async fn review(context: Arc<Context>, review: Review) -> Result<AdmissionResponse> {
    let left = review.lookup_deadline(TIME_TO_ANSWER).saturating_duration_since(Instant::now());
    let (request, is_crd) = (&review.request, review.request.kind == CRDS.kind);
    let takes_others = is_crd || request.propagation() != Some(Propagation::Orphan);
    let object = request.old_object.as_ref().map(|old| &old.metadata).filter(|it| !it.is_deleting() && takes_others);
    let Some(object) = object.filter(|it| !(is_rehearsal(&request.user_info) || (is_crd && is_skipped(it)))) else {
        return Ok(AdmissionResponse::allow());
    };
    let (root, lists) = (Place::new(&request.kind, &object.namespace, &object.name), context.lists.clone());
    let read = async move { Ok(impact::read(&lists, &[root], Reach::Near, left).await.0) };
    let impact = context.background.run(read).await?;

    let (subject, target) = (format!("{}/{}", request.kind.kind, object.name), format!("crd/{}", object.name));
    let instead = if is_crd {
        format!("To override every object: kubectl label {target} {}=skip", keys::TEARDOWN)
    } else {
        "To delete only the owner, use --cascade=orphan".to_owned()
    };
    Ok(match protect::refusal(&subject, &impact.protected, &instead) {
        // Helm shows only the warnings.
        Some(lines) if context.mode.drains() => AdmissionResponse::deny(403, lines.join(". "))
            .warning(Release::of(object).into_iter().flat_map(|_| lines.clone())),
        // No admission policy sees the instances go.
        None if is_crd && context.mode.drains() && impact.seen == Seen::Less => {
            let why = format!(
                "Orderly could not list the instances of {subject} in time, and one may be protected. {instead}"
            );
            not_yet(&request.user_info, 1, why)
        }
        _ if is_crd => AdmissionResponse::allow()
            .warning(impact::warnings(&context.cluster, &impact, &request.user_info, &target).await),
        _ => AdmissionResponse::allow(),
    })
}
