//! The first DELETE of a namespace: run the preflight, then create the Teardown and the label.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::runtime::Handle;
use tokio::time::timeout;

use super::Context;
use super::preflight::{Preflight, preflight};
use crate::admission::{AdmissionResponse, Request, Review};
use crate::api::{Meta, Teardown, User, keys};
use crate::drain::admit::{NO_LEADER, not_yet, put_off, record};
use crate::drain::decide::mode::requires_drain;
use crate::drain::decide::waiting::{is_control_plane, waiting_message};
use crate::drain::decide::{protect, webhooks};
use crate::drain::obstacle::Obstacle;
use crate::drain::rehearsal;
use crate::k8s::kinds::{NAMESPACES, TEARDOWNS};
use crate::k8s::{Cluster, Deletion, Error, Result};
use crate::runtime::leader_election::wait_for_leader;
use crate::util::text::{self, counted};

/// Reserved before the deadline for the last checks, and for writing the Teardown and the label.
const TIME_TO_LATCH: Duration = Duration::from_secs(2);

/// A preview that cannot look allows the request, so it must end well before the deadline does.
const PREVIEW_LIMIT: Duration = Duration::from_secs(15);
const MAX_STAGES_SHOWN: usize = 10;
const MAX_WARNINGS: usize = 5;

/// For a dry run, and for a server that only observes. Starts nothing.
pub async fn preview(context: &Arc<Context>, namespace: &Meta, user: &User) -> AdmissionResponse {
    let (name, warn) = (&namespace.name, |warning| AdmissionResponse::allow().warning([warning]));
    let Ok(Some(Ok(preflight))) = timeout(PREVIEW_LIMIT, preflight(context, namespace, user, false)).await else {
        return warn(format!("Orderly could not look at namespace {name} just now; try: orderly plan {name}"));
    };
    let would = match protect::of_namespace(namespace).or(preflight.refusal) {
        Some(why) if context.mode.drains() => return refuse(namespace, why),
        Some(why) => return warn(format!("Orderly only observes; it would have refused: {why}")),
        None if context.mode.drains() => "Orderly would first have",
        None => "Orderly only observes; it would have",
    };
    let stages = preflight.outline.into_iter().take(MAX_STAGES_SHOWN).collect::<Vec<_>>().join("; ");
    let order = format!(
        "{would} drained {} from namespace {name}, in this order: {stages}",
        counted(preflight.objects, "object")
    );
    let own = preflight.obstacle.map(|why| why.to_string()).into_iter().chain((preflight.objects > 0).then_some(order));
    // The last of the others gives the command that says all.
    let (mut others, own) = (preflight.warnings, own.collect::<Vec<_>>());
    let last = others.pop();
    others.truncate(MAX_WARNINGS - own.len() - 1);
    AdmissionResponse::allow().warning(own.into_iter().chain(others).chain(last))
}

/// Leaves the namespace to Kubernetes.
pub fn undrained(namespace: &Meta, why: &str) -> AdmissionResponse {
    tracing::warn!(namespace = namespace.name, why, "left a namespace undrained");
    AdmissionResponse::allow().warning([format!("Orderly does not drain namespace {}: {why}", namespace.name)])
}

pub fn refuse(namespace: &Meta, message: String) -> AdmissionResponse {
    // A client sees only the first refusal, and the webhook for `required` is quicker.
    let warning = requires_drain(namespace).then(|| message.clone());
    AdmissionResponse::deny(403, message).warning(warning)
}

pub async fn start(context: &Arc<Context>, review: &Review, namespace: &Meta) -> Result<AdmissionResponse> {
    let (user, name) = (&review.request.user_info, &namespace.name);
    let untouched = |why: &str| format!("namespace {name} was not deleted, and nothing in it was: {why}");
    let again = |seconds: u32, why: &str| not_yet(user, seconds, untouched(why));
    let left = review.deadline.saturating_duration_since(Instant::now());
    let limit = left.saturating_sub(TIME_TO_LATCH).max(left / 2);
    let result = timeout(limit, preflight(context, namespace, user, true)).await;
    let Preflight { objects, first_stage, warnings, obstacle, refusal, is_delayed, .. } = match result {
        Ok(Some(Ok(preflight))) => preflight,
        Ok(Some(Err(error))) if error.is_lasting() => return Ok(undrained(namespace, &error.to_string())),
        Ok(Some(Err(error))) => return Ok(again(2, &format!("Orderly could not look at it ({error}). Try again"))),
        Ok(None) => {
            let seconds = context.preflights.retry_seconds();
            return Ok(again(seconds, "Orderly is busy with other namespaces. Try again"));
        }
        Err(_) => return Ok(again(1, "Orderly is still looking at it. Try again")),
    };
    let skip = format!("To delete it without a drain: kubectl label namespace {name} {}=skip", keys::TEARDOWN);
    match (refusal, obstacle) {
        (Some(why), _) => return Ok(refuse(namespace, why)),
        (_, Some(Obstacle::NoRight(why))) => return Ok(undrained(namespace, &why)),
        (_, Some(Obstacle::Refused(why))) => return Ok(refuse(namespace, untouched(&format!("{why}. {skip}")))),
        (_, Some(Obstacle::Failed(why))) => {
            return Ok(again(2, &format!("{why}. Try again once that is mended. {skip}")));
        }
        _ if objects == 0 && !is_delayed && !requires_drain(namespace) => {
            return Ok(AdmissionResponse::allow().warning(warnings));
        }
        _ => {}
    }
    match reason_to_leave(context, &review.request, namespace).await {
        Ok(None) => {}
        Ok(Some(why)) => return Ok(undrained(namespace, &why).warning(warnings)),
        Err(error) if error.is_lasting() => return Ok(undrained(namespace, &error.to_string()).warning(warnings)),
        Err(error) => return Ok(again(2, &format!("{error}. Try again once that is mended. {skip}"))),
    }

    let mut teardown = Teardown::of(namespace, Some(user.for_record()), review.arrived);
    teardown.metadata.annotations = Some([(keys::FIRST_STAGE.to_owned(), first_stage)].into());
    teardown.spec.warnings.clone_from(&warnings);
    teardown.spec.propagation_policy = review.request.propagation();
    // In a task of its own, so that a client that gives up cannot leave the Teardown without its label.
    let latched = Handle::current().spawn(latch(context.cluster.clone(), namespace.clone(), teardown.clone()));
    match latched.await.unwrap_or(Err(Error::PANICKED)) {
        Err(error) if error.is_refusal() => {
            return Ok(undrained(namespace, &format!("it cannot record the drain ({error})")));
        }
        result => result?,
    }
    tracing::info!(namespace = name, requester = user.username, objects, "began a teardown");
    // Respond at once: the label makes the API server run admission again, and that run waits.
    Ok(put_off(user, namespace, 1, waiting_message(&teardown, true)).warning(warnings))
}

/// Why no drain may start, although there is something to drain.
async fn reason_to_leave(context: &Context, request: &Request, namespace: &Meta) -> Result<Option<String>> {
    let (cluster, user) = (&context.cluster, &request.user_info);
    // Crossplane refuses this DELETE, and would record a rehearsal as a real attempt, to be carried out later.
    if namespace.labels.contains_key(keys::CROSSPLANE_IN_USE) {
        return Ok(Some(format!("it is labelled {}", keys::CROSSPLANE_IN_USE)));
    }
    // The client would be told of a conflict while the drain went on. These two read the namespace again.
    if request.has_version_precondition() && !is_control_plane(user) && user.username != context.own_user {
        return Ok(Some("this DELETE has a resourceVersion precondition, which no drain can keep".to_owned()));
    }
    let (validating, has_leader) =
        tokio::try_join!(rehearsal::validating(cluster), wait_for_leader(cluster, &context.own_namespace))?;
    if !has_leader {
        return Ok(Some(NO_LEADER.to_owned()));
    }
    let Some(other) = webhooks::first_matching(&validating, &NAMESPACES, namespace, None) else { return Ok(None) };
    if !context.may_impersonate {
        let other = text::excerpt(other, 120);
        return Ok(Some(format!(
            "admission webhook {other} may refuse this DELETE, and to find out takes --impersonate"
        )));
    }
    match rehearsal::rehearse(cluster, Deletion::of(&NAMESPACES, namespace, request.propagation()), user).await {
        // If the client's DELETE is refused too, it gets that refusal first hand.
        Err(error) if error.is_refusal() || matches!(error, Error::Impossible(_)) => {
            Ok(Some(format!("a rehearsal of this DELETE as the requester failed: {error}")))
        }
        result => result.map(|()| None),
    }
}

async fn latch(cluster: Cluster, namespace: Meta, teardown: Teardown) -> Result<()> {
    let created = record::create(&cluster, &teardown).await?.map(|created| Meta::from(created.metadata));
    // The controller sets the label too, and deletes nothing until it sees it.
    match (cluster.set_latch(&namespace, true).await, created) {
        (Err(error), Some(record)) if error.is_refusal() && !error.is_stale_write() => {
            cluster.delete(Deletion::of(&TEARDOWNS, &record, None)).await?;
            return Err(error);
        }
        (Err(error), _) => tracing::debug!(%error, namespace = namespace.name, "left the label to the controller"),
        (Ok(()), _) => {}
    }
    Ok(())
}
