//! The DELETE of an object with a third-party finalizer: label what its cleanup needs.
//!
//! This happens before the DELETE is answered, because the pruner's next one follows within milliseconds, and the
//! garbage collector's at once. No watch would be in time.

use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::labeller::Labeller;
use super::{Context, config};
use crate::admission::{AdmissionResponse, Review, WebhookConfig};
use crate::api::{Meta, Operator, Requirement, keys};
use crate::drain::decide::TeardownMode;
use crate::drain::decide::waiting::is_control_plane;
use crate::holds::decide::needs::{self, Needs};
use crate::k8s::{Error, Result};
use crate::relations::finalizers;
use crate::relations::helm::Release;

/// The garbage collector has 20 workers, and sends about as many requests a second.
const CONTROL_PLANE_LIMIT: Duration = Duration::from_secs(1);
const TIME_TO_ANSWER: Duration = Duration::from_millis(100);

pub fn matches(context: &Context) -> Option<WebhookConfig> {
    let is_finalized = format!(
        "oldObject.metadata.?finalizers.orValue([]).exists(name, !(name in {}))",
        json!(finalizers::KUBERNETES)
    );
    let is_new =
        "!has(oldObject.metadata.deletionTimestamp) || request.?options.?propagationPolicy.orValue('') == 'Foreground'";
    let mapper = context.discovery.cached();
    // A drain keeps credentials by itself.
    let mut namespaces = context.uninstalls_reach();
    let (key, values) = (keys::DRAINING.to_owned(), vec!["true".to_owned()]);
    namespaces.match_expressions.push(Requirement { key, operator: Operator::NotIn, values });
    config(context, "needs", namespaces)
        .groups_of(&["DELETE"], mapper.content().filter(|resource| needs::can_be_holder(&resource.kind)))
        .when("finalized", is_finalized)
        .when("not-repeated", is_new)
        .unless_dry_run()
        .only_if(context.uninstalls != TeardownMode::Off)
}

/// It never refuses. If it fails, the DELETE goes on and what was not labelled is not held.
pub async fn label(context: Arc<Context>, review: Review<Value>) -> Result<AdmissionResponse> {
    let request = &review.request;
    let deleted = request.deleted();
    let propagation = request.propagation();
    let needs =
        deleted.and_then(|object| Needs::of(&request.kind, object, propagation, &request.user_info, review.arrived));
    let Some(needs) = needs else { return Ok(AdmissionResponse::allow()) };
    if context.uninstalls == TeardownMode::Observe {
        return Ok(AdmissionResponse::allow().warning(needs.observation()));
    }
    let mut deadline = review.lookup_deadline(TIME_TO_ANSWER);
    if is_control_plane(&request.user_info) {
        deadline = deadline.min(Instant::now() + CONTROL_PLANE_LIMIT);
    }
    let drained = deleted
        .and_then(Meta::of)
        .and_then(|meta| Release::of(&meta))
        .filter(|it| context.is_draining(it, &request.user_info));
    drop(review);
    let labeller = Labeller { context: context.clone(), needs, drained };
    let work = context.background.run(async move { labeller.run().await });
    tokio::time::timeout_at(deadline.into(), work).await.unwrap_or(Err(Error::TimedOut))?;
    Ok(AdmissionResponse::allow())
}
