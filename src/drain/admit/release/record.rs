//! Helm's change of its record to `uninstalling`, which comes before its hooks and its DELETEs.
//!
//! To refuse an uninstall, Orderly denies this change, so that the release stays `deployed` and can be upgraded. Helm
//! goes on all the same, so the record is annotated, and its hooks and DELETEs are then denied too.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::start::Uninstall;
use crate::admission::{AdmissionResponse, Review, WebhookConfig};
use crate::api::{Item, Meta, keys};
use crate::drain::admit::Context;
use crate::inventory::helm::{manifest, records_in, stores};
use crate::k8s::Result;
use crate::k8s::kinds::{CONFIG_MAPS, NAMESPACES, SECRETS};
use crate::relations::helm::manifest::FIRST_DELETE_WITHIN;
use crate::relations::helm::{Status, Uninstaller, is_record, is_uninstalling};
use crate::util::duration;

const TIME_TO_ANSWER: Duration = Duration::from_secs(2);

pub fn uninstalls(context: &Context) -> Option<WebhookConfig> {
    let config = context.config_in_reach("helm-record").kinds(&["UPDATE"], [&*SECRETS, &*CONFIG_MAPS]);
    context
        .unless_own(config.objects_with_label(Status::LABEL, Status::Uninstalling.word()))
        .only_if(context.uninstalls.drains())
}

pub async fn update(context: Arc<Context>, review: Review) -> Result<AdmissionResponse> {
    context.background.run(stamp_or_refuse(context.clone(), review)).await
}

async fn stamp_or_refuse(context: Arc<Context>, review: Review) -> Result<AdmissionResponse> {
    let (deadline, request) = (review.lookup_deadline(TIME_TO_ANSWER), review.request);
    let (Some(old), Some(new)) = (request.old_object, request.object) else { return Ok(AdmissionResponse::allow()) };
    let (old, new) = (old.metadata, new.metadata);
    // Helm replaces the whole record, so the annotation is missing whenever it is Helm that writes.
    let is_edit = is_uninstalling(&old) && Uninstaller::of(&new).is_some();
    if request.dry_run || !is_record(&request.kind, &new) || !is_uninstalling(&new) || is_edit {
        return Ok(AdmissionResponse::allow());
    }
    let by = request.user_info.username;
    let stamp = json!(Uninstaller { by: by.clone(), at: review.arrived }).to_string();
    let resource = if request.kind == SECRETS.kind { &SECRETS } else { &CONFIG_MAPS };
    let record = Item::new(Arc::clone(resource), old, Value::Null);
    // What cannot be read here, or not in time, is found at the first DELETE.
    if !is_uninstalling(&record.meta)
        && let Ok(Ok(Some(lines))) = tokio::time::timeout_at(deadline.into(), refusal(&context, &record)).await
    {
        let (Meta { namespace, name, resource_version, .. }, cluster) = (&record.meta, &context.background.cluster);
        // Each write of Orderly's makes the API server ask again, so the second run must not write.
        let is_just_stamped =
            |it: Uninstaller| duration::between(it.at, review.arrived) < FIRST_DELETE_WITHIN / 2 && it.by == by;
        if !Uninstaller::of(&record.meta).is_some_and(is_just_stamped) {
            let patch = json!({"metadata": {"annotations": {keys::UNINSTALLER: stamp}}});
            cluster.merge_metadata(resource.at(namespace, name), resource_version, patch).await?;
        }
        return Ok(AdmissionResponse::deny(403, "Orderly refuses this uninstall").warning(lines));
    }
    Ok(AdmissionResponse::set("annotations", &new.annotations, keys::UNINSTALLER, &stamp))
}

async fn refusal(context: &Context, record: &Item) -> Result<Option<[String; 2]>> {
    let cluster = &context.background.cluster;
    let (manifest, namespace) =
        tokio::try_join!(manifest(cluster, record), cluster.meta(NAMESPACES.named(&record.meta.namespace)))?;
    let Some(namespace) = &namespace else { return Ok(None) };
    let policies = &context.lists.policies(namespace).await?.unwrap_or_default();
    Box::pin(Uninstall { context, record, namespace, manifest: &manifest, policies }.refusal()).await
}

pub fn hooks(context: &Context) -> Option<WebhookConfig> {
    let is_hook = format!("object.metadata.?annotations[?'{}'].orValue('').contains('pre-delete')", keys::HELM_HOOK);
    let config =
        context.config_in_reach("helm-hook").when("pre-delete", is_hook).only_if(context.uninstalls.drains())?;
    Some(config.resources(&["CREATE"], "batch", &["jobs"]).resources(&["CREATE"], "", &["pods"]))
}

/// A pre-delete hook often does the very harm that the uninstall was refused for.
pub async fn create_hook(context: Arc<Context>, review: Review) -> Result<AdmissionResponse> {
    let (request, cluster) = (review.request, &context.cluster);
    let hook = (request.kind.kind, request.object.map(|new| new.metadata.name).unwrap_or_default());
    let is_refused = |record: &Meta| {
        Uninstaller::of(record).is_some_and(|it| {
            it.by == request.user_info.username && duration::between(it.at, Timestamp::now()) < FIRST_DELETE_WITHIN
        })
    };
    let labels = format!("{} in ({},{})", Status::LABEL, Status::Deployed.word(), Status::Failed.word());
    for store in stores() {
        for record in
            records_in(cluster, store, &request.namespace, &labels).await?.into_iter().filter(|it| is_refused(&it.meta))
        {
            if manifest(cluster, &record).await?.pre_delete_hooks.contains(&hook) {
                return Ok(AdmissionResponse::deny(
                    403,
                    "Orderly has refused this uninstall, so its hook does not run",
                ));
            }
        }
    }
    Ok(AdmissionResponse::allow())
}
