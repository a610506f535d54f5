//! The DELETE of a labelled credential: keep it waiting or refuse it, while a cleanup still needs it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::{config, holds};
use crate::admission::AdmissionPhase::Validating;
use crate::admission::{AdmissionResponse, Review, Route, Webhook, WebhookConfig};
use crate::api::{Meta, Resource, User, keys};
use crate::k8s::Result;
use crate::k8s::events::Event;
use crate::runtime::metrics::METRICS;
use crate::runtime::tasks;
use crate::teardown::decide::held::{Hold, Record, verdict};
use crate::teardown::decide::hold::is_control_plane;
use crate::teardown::held;
use crate::teardown::webhook::Context;
use crate::util::duration::backoff;

const FIRST_POLL: Duration = Duration::from_millis(50);
const SLOWEST_POLL: Duration = Duration::from_millis(500);

/// A refusal must not be lost to a slow write of its record.
const TIME_TO_RECORD: Duration = Duration::from_secs(1);

pub fn webhook(context: &Arc<Context>) -> Webhook {
    let route = Route { is_secret: true, timeout_seconds: 15, ..Route::new("/holds/hold") };
    Webhook::new(Validating, route, context, configs, async |context, review| delete(&context, review).await)
}

fn configs(context: &Context) -> Vec<WebhookConfig> {
    if !context.uninstalls.drains() {
        return Vec::new();
    }
    let add =
        |config: WebhookConfig, kind: &&Arc<Resource>| config.rule(&["DELETE"], &kind.kind.group, &[&kind.plural], "*");
    vec![held::kinds().iter().fold(config(context, "hold").objects_labelled(keys::HELD), add)]
}

async fn delete(context: &Context, review: Review) -> Result<AdmissionResponse> {
    let (request, mapper) = (&review.request, context.discovery.cached());
    let (user, holds) = (&request.user_info, holds(context, &context.cluster, &mapper));
    let resource = held::kinds().into_iter().find(|resource| resource.kind == request.kind);
    let object = request.old_object.as_ref().map(|old| old.metadata.clone());
    let object = object.filter(|_| request.operation == "DELETE");
    let Some((resource, mut object)) = resource.zip(object) else { return Ok(AdmissionResponse::allow()) };
    let Some(mut hold) = holds.hold_on(&object, user).await else { return Ok(AdmissionResponse::allow()) };
    // A drain begins with dry runs, and a refusal would stop it.
    if request.dry_run {
        return Ok(AdmissionResponse::allow().warning([hold.message(&resource.kind.kind, &object)]));
    }

    // Recording the refusal makes the API server run admission again, and that run must not wait too.
    let is_controller = is_control_plane(user) || user.username == context.own_user;
    let may_wait = !is_controller && Record::of(&object).refused.is_none();
    if let Some(_seat) = context.limits.holds.try_acquire().ok().filter(|_| may_wait) {
        let end = (Instant::now() + hold.wait(Timestamp::now())).min(review.lookup_deadline(TIME_TO_RECORD * 2));
        for polls in 1.. {
            let poll = async {
                tokio::time::sleep(backoff(polls, FIRST_POLL, SLOWEST_POLL)).await;
                let live = context.cluster.meta(resource.at(&object.namespace, &object.name)).await;
                let live = live.unwrap_or_else(|_| Some(object.clone()))?;
                Some((holds.hold_on(&live, user).await?, live))
            };
            let found = tokio::select! {
                () = tokio::time::sleep_until(end.into()) => break,
                () = context.stopping.cancelled() => break,
                found = poll => found,
            };
            let Some(found) = found else { return Ok(AdmissionResponse::allow()) };
            (hold, object) = found;
        }
    }

    let _ = tokio::time::timeout(TIME_TO_RECORD, record_refusal(context, resource, &object, user, &hold)).await;
    let message = hold.message(&resource.kind.kind, &object);
    if is_controller {
        return Ok(AdmissionResponse::deny(409, message));
    }
    // Helm hides a refusal's message, and prints warnings.
    let warning = verdict::release_of(&object).map(|_| message.clone());
    Ok(AdmissionResponse::retry(hold.retry_seconds(Timestamp::now()), message).warning(warning))
}

/// Only the first is recorded. If that fails, the next one is.
async fn record_refusal(context: &Context, resource: &'static Resource, object: &Meta, user: &User, hold: &Hold) {
    let Some(record) = Record::of(object).with_refusal(user, Timestamp::now()) else { return };
    if let Err(error) = held::store(&context.cluster, resource, object, Some(&record)).await {
        return tracing::debug!(%error, "cannot record a refusal");
    }
    METRICS.holds.inc();
    let (kind, Meta { namespace, name, .. }) = (&resource.kind.kind, object);
    tracing::info!(kind, namespace, name, requester = user.username, needed_by = hold.needed_by, "held a deletion");
    let message = format!("{kind}/{name} is held {}. A DELETE by {} was refused", hold.explain(), user.username);
    let (cluster, object) = (context.cluster.clone(), object.clone());
    tasks::spawn_finite("hold report", async move {
        let event = Event { resource, object: &object, is_warning: false, reason: "DeletionHeld", message: &message };
        if let Err(error) = cluster.publish(event).await {
            tracing::warn!(%error, namespace = object.namespace, "cannot leave an Event");
        }
    });
}
