//! The first DELETE of a namespace: run the preflight, dry-run the DELETE, then create the Teardown and the label.

use std::sync::Arc;
use std::time::Duration;

use tokio::runtime::Handle;

use super::preflight::{Preflight, preflight};
use super::{Context, not_yet};
use crate::admission::review::Options;
use crate::admission::{AdmissionResponse, Request, Review};
use crate::api::{Meta, PartialObjectMetadata, Teardown, keys};
use crate::k8s::kinds::{NAMESPACES, TEARDOWNS};
use crate::k8s::{Cluster, Deletion, Error, Result};
use crate::teardown::decide::hold::waiting_message;
use crate::util::text::counted;

/// Reserved before the deadline for the dry-run DELETE, and for writing the Teardown and the label.
const TIME_TO_LATCH: Duration = Duration::from_secs(2);

/// A preview never refuses, so it must end well before the deadline does.
const PREVIEW_LIMIT: Duration = Duration::from_secs(15);
const MAX_STAGES_SHOWN: usize = 10;

/// Starts nothing. `would` completes "… drained 3 objects".
pub async fn preview(context: &Arc<Context>, namespace: &Meta, would: &str) -> AdmissionResponse {
    let name = &namespace.name;
    let Ok(Some(Ok(preflight))) = tokio::time::timeout(PREVIEW_LIMIT, preflight(context, namespace, false)).await
    else {
        return AdmissionResponse::allow()
            .warning([format!("Orderly could not look at namespace {name} just now; try: orderly plan {name}")]);
    };
    let heading = (preflight.objects > 0).then(|| {
        format!("{would} drained {} from namespace {name}, in this order:", counted(preflight.objects, "object"))
    });
    let stages = preflight.outline.into_iter().take(MAX_STAGES_SHOWN);
    let lines = heading.into_iter().chain(stages).chain(preflight.obstacle.map(|(why, _)| why));
    AdmissionResponse::allow().warning(lines.chain(preflight.warnings))
}

pub async fn start(context: &Arc<Context>, review: &Review, namespace: &Meta) -> Result<AdmissionResponse> {
    let (cluster, user, name) = (&context.cluster, &review.request.user_info, &namespace.name);
    let again = |seconds: u32, why: &str| {
        not_yet(user, seconds, format!("namespace {name} was not deleted, and nothing in it was: {why}"))
    };
    let left = review.deadline.saturating_duration_since(std::time::Instant::now());
    let limit = left.saturating_sub(TIME_TO_LATCH).max(left / 2);
    let result = tokio::time::timeout(limit, preflight(context, namespace, true)).await;
    let Preflight { objects, first_stage, warnings, obstacle, .. } = match result {
        Ok(Some(Ok(preflight))) => preflight,
        Ok(Some(Err(error))) => return Ok(again(2, &format!("Orderly could not look at it ({error}). Try again"))),
        Ok(None) => {
            let seconds = context.limits.preflights.retry_seconds();
            return Ok(again(seconds, "Orderly is busy with other namespaces. Try again"));
        }
        Err(_) => return Ok(again(1, "Orderly is still looking at it. Try again")),
    };
    if objects == 0 && obstacle.is_none() {
        return Ok(AdmissionResponse::allow().warning(warnings));
    }

    // A drain begins with a dry-run DELETE. Crossplane would record that as a real attempt, and carry it out later.
    if namespace.labels.contains_key(keys::CROSSPLANE_IN_USE) {
        let why = format!("namespace {name} is labelled {}, so Orderly does not drain it", keys::CROSSPLANE_IN_USE);
        return Ok(AdmissionResponse::allow().warning([why]));
    }

    // Validating admission runs after this webhook, so the DELETE at hand may yet be refused.
    let rehearsal =
        rehearse(cluster, &review.request, namespace).await.err().map(|error| (error.to_string(), Some(error)));
    let skip = format!("To delete it without a drain: kubectl label namespace {name} {}=skip", keys::TEARDOWN);
    match (rehearsal.is_some(), rehearsal.or(obstacle)) {
        (true, Some((why, Some(error)))) if error.is_refusal() => {
            return Ok(AdmissionResponse::deny(error.code().unwrap_or(403), why));
        }
        (_, Some((why, Some(error)))) if error.is_refusal() => {
            let message = format!("namespace {name} was not deleted, and nothing in it was: {why}. {skip}");
            return Ok(AdmissionResponse::deny(403, message));
        }
        (_, Some((why, _))) => return Ok(again(2, &format!("{why}. Try again once that is mended. {skip}"))),
        (_, None) => {}
    }

    let mut teardown = Teardown::of(namespace, Some(user.clone()), review.arrived);
    teardown.metadata.annotations = Some([(keys::FIRST_STAGE.to_owned(), first_stage)].into());
    teardown.spec.warnings.clone_from(&warnings);
    teardown.spec.propagation_policy = review.request.options.as_ref().and_then(Options::propagation);
    // In a task of its own, so that a client that gives up cannot leave the Teardown without its label.
    let latched = Handle::current().spawn(latch(cluster.clone(), namespace.clone(), teardown.clone()));
    latched.await.unwrap_or(Err(Error::PANICKED))?;
    tracing::info!(namespace = name, requester = user.username, objects, "began a teardown");
    // Respond at once: the label makes the API server run admission again, within the same time limit.
    Ok(not_yet(user, 1, waiting_message(&teardown, true)).warning(warnings))
}

async fn rehearse(cluster: &Cluster, request: &Request, namespace: &Meta) -> Result<()> {
    let mut user = request.user_info.clone();
    user.extra.insert(keys::REHEARSAL.to_owned(), vec!["true".to_owned()]);
    let options = request.options.as_ref();
    let preconditions = options.and_then(|options| options.preconditions.as_ref());
    let uid = preconditions.and_then(|given| given.uid.clone()).filter(|uid| *uid != namespace.uid);
    if uid.is_some() {
        return Err(Error::Impossible("the request's UID precondition names another namespace"));
    }
    let deletion = Deletion::of(&NAMESPACES, namespace, options.and_then(Options::propagation))
        .if_version(preconditions.and_then(|given| given.resource_version.as_deref()));
    cluster.delete(deletion.dry_run().on_behalf_of(&user)).await
}

async fn latch(cluster: Cluster, namespace: Meta, teardown: Teardown) -> Result<()> {
    match cluster.create::<PartialObjectMetadata>(&TEARDOWNS, "", &teardown).await {
        Err(error) if !error.is_conflict() => return Err(error),
        _ => {}
    }
    // The controller sets the label too, and deletes nothing until it sees it.
    if let Err(error) = cluster.set_latch(&namespace, true).await {
        tracing::debug!(%error, namespace = namespace.name, "left the label to the controller");
    }
    Ok(())
}
