//! The DELETE of an object with a third-party finalizer, or of a claim: label what its cleanup needs.
//!
//! This happens before the DELETE is answered, because the pruner's next one follows within milliseconds, and the
//! garbage collector's at once. No watch would be in time.

use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::labeller::Labeller;
use super::{Context, crd, search, wave};
use crate::admission::{AdmissionResponse, Request, Review, WebhookConfig};
use crate::api::builtin::view;
use crate::api::{Meta, Propagation};
use crate::drain::decide::TeardownMode;
use crate::drain::decide::waiting::{NAMESPACE_CONTROLLER, is_control_plane};
use crate::drain::rehearsal::is_rehearsal;
use crate::holds::decide::needs::{self, Deleted, Needs};
use crate::k8s::kinds::{CLAIMS, CRDS, NAMESPACES, ROLE_BINDINGS};
use crate::k8s::{Error, Result};
use crate::relations::finalizers;
use crate::relations::helm::Release;
use crate::relations::rbac::Binding;

/// The garbage collector has 20 workers, and sends about as many requests a second.
const CONTROL_PLANE_LIMIT: Duration = Duration::from_secs(1);
const TIME_TO_ANSWER: Duration = Duration::from_millis(100);

/// Each kind is in one entry, with one condition: the API server evaluates all of an entry's, for every DELETE.
pub fn matches(context: &Context) -> Vec<WebhookConfig> {
    let is_finalized = format!(
        "oldObject.metadata.?finalizers.orValue([]).exists(name, !(name in {}))",
        json!(finalizers::KUBERNETES)
    );
    let in_wave = if context.uninstalls.drains() { wave::condition() } else { "false".to_owned() };
    let mapper = context.discovery.cached();
    let kinds = needs::holdable(&mapper).filter(|it| it.kind != NAMESPACES.kind && it.kind != CRDS.kind);
    let (custom, built_in): (Vec<_>, Vec<_>) = kinds.partition(|resource| resource.is_custom());
    // A drain keeps what its own DELETEs need, and the namespace controller deletes only in Terminating namespaces.
    let entry = |name: &str, condition: &str| {
        let others = json!([&context.own_user, NAMESPACE_CONTROLLER]);
        let is_real =
            format!("!request.?dryRun.orValue(false) && !(request.userInfo.?username.orValue('') in {others})");
        context.config_in_reach(name).when("may-start-a-hold", format!("({condition}) && {is_real}"))
    };
    let all = [
        entry("needs", &format!("{is_finalized} || {in_wave}"))
            .groups_of(&["DELETE"], custom)
            .only_if(context.uninstalls != TeardownMode::Off),
        entry("claim", "has(oldObject.spec.volumeName)")
            .kinds(&["DELETE"], [&*CLAIMS])
            .only_if(context.uninstalls.drains()),
        entry("crd", "true").kinds(&["DELETE"], [&*CRDS]).only_if(context.uninstalls.drains()),
        entry("wave", &in_wave).kinds(&["DELETE"], built_in).only_if(context.uninstalls.drains()),
    ];
    all.into_iter().flatten().collect()
}

/// It never refuses. If it fails, the DELETE goes on and what was not labelled is not held.
pub async fn label(context: Arc<Context>, review: Review<Value>) -> Result<AdmissionResponse> {
    let (mut deadline, at) = (review.lookup_deadline(TIME_TO_ANSWER), review.arrived);
    let request = review.request;
    let (propagation, is_in_wave) = (request.propagation(), wave::includes(&request));
    let Some(meta) = request.deleted().and_then(Meta::of).filter(|_| !is_rehearsal(&request.user_info)) else {
        return Ok(AdmissionResponse::allow());
    };
    let Request { kind, user_info: user, old_object, .. } = request;
    let (object, deleted) = (old_object.unwrap_or_default(), Deleted { requester: &user, propagation, at });
    if is_control_plane(&user) {
        deadline = deadline.min(Instant::now() + CONTROL_PLANE_LIMIT);
    }
    let needs = async {
        // The garbage collector repeats its DELETEs for as long as a cleanup lasts.
        if is_control_plane(&user)
            && (kind == CLAIMS.kind || (meta.is_deleting() && propagation != Some(Propagation::Foreground)))
        {
            Ok(None)
        } else if let Some(volume) =
            object.pointer("/spec/volumeName").and_then(Value::as_str).filter(|_| kind == CLAIMS.kind)
        {
            let disk = context.cluster.disks(volume).await?.into_iter().find(|disk| disk.claim.uid == meta.uid);
            Ok(disk.and_then(|disk| Needs::of_disk(disk, deleted)))
        } else {
            Ok::<_, Error>(Needs::of(&kind, &object, deleted, &needs::nameable(&context.discovery.cached())))
        }
    };
    let needs = needs.await?;
    if context.uninstalls == TeardownMode::Observe {
        return Ok(AdmissionResponse::allow().warning(needs.and_then(|needs| needs.observation())));
    }
    // Revoking somebody's access waits for nothing.
    let is_revocation = kind.group == ROLE_BINDINGS.kind.group && view::<Binding>(&object).binds_people();
    let labelled = async {
        let Some(needs) = needs.filter(|needs| !needs.all.is_empty()) else { return Ok(()) };
        let drained = Release::of(&meta).filter(|release| context.is_draining(release, &user));
        let (labeller, _searching) =
            (Labeller::new(&context, needs, user.clone(), drained), context.waves.note_search(&user));
        until(deadline, &context, async move { Box::pin(search::label_all(&labeller, &object)).await }).await
    };
    let waited = async {
        if is_in_wave && needs::is_holdable(&kind) && !is_revocation {
            wave::wait(&context, &kind, &meta, &user, deadline).await;
        }
    };
    tokio::join!(labelled, waited).0?;
    if kind == CRDS.kind {
        let shared = context.clone();
        until(deadline, &context, async move { crd::hold_with_its_operator(&shared, meta, &user).await }).await?;
    }
    Ok(AdmissionResponse::allow())
}

async fn until(
    deadline: Instant,
    context: &Context,
    work: impl Future<Output = Result<()>> + Send + 'static,
) -> Result<()> {
    tokio::time::timeout_at(deadline.into(), context.background.run(work)).await.unwrap_or(Err(Error::TimedOut))
}
