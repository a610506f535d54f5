//! Reviews of the garbage collector's DELETE of an object that has Orderly's reference.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio_util::task::AbortOnDropHandle;

use super::protocol::PANICKED;
use super::review::{Reply, Review};
use super::{Context, Webhook};
use crate::api::keys;
use crate::api::meta::{Head, Meta, OwnerRef};
use crate::cluster::events::Event;
use crate::cluster::{Error, Result};
use crate::decide::duration::backoff;
use crate::decide::ownership::case::{Case, Setting};
use crate::decide::ownership::last_check::{Kept, Outcome, last_check};
use crate::decide::resource::Resource;
use crate::metrics::METRICS;

/// Kept back from the deadline, to remove the reference and leave an Event.
const TIME_TO_KEEP: Duration = Duration::from_secs(1);

// These make about 40 s in all, which is longer than the API server spends on one request.
const CONFIRMATION_TRIES: u32 = 11;
const FIRST_PAUSE: Duration = Duration::from_millis(20);

/// The UIDs of objects whose DELETE was let through and has not been seen to succeed yet.
#[derive(Default)]
pub struct Confirming(Mutex<HashSet<String>>);

/// Reached only through the secret path. It may list a namespace's workloads, so it runs off the review thread.
pub async fn review(webhook: &Arc<Webhook>, review: Review<Head>) -> Result<Reply> {
    let task = webhook.context.background.runtime.spawn(check(webhook.clone(), review));
    AbortOnDropHandle::new(task).await.map_err(|_| PANICKED)?
}

async fn check(webhook: Arc<Webhook>, review: Review<Head>) -> Result<Reply> {
    let (context, request) = (&webhook.context, &review.request);
    let deleted = request.old_object.as_ref().filter(|_| request.operation == "DELETE" && !request.dry_run);
    let Some(Head { metadata: object, .. }) = deleted else { return Ok(Reply::allow()) };
    let (rules, catalog) = (context.rulebook.borrow().clone(), context.discovery.cached());
    let resource = catalog.preferred(&request.kind).map_err(|_| Error::Impossible("the object's kind is not known"))?;
    let session = context.background.owners.session();
    let namespace = session.namespace(&object.namespace).await?;
    let setting = Setting { namespace: namespace.as_deref(), ..Setting::new(&context.own_namespace, &rules, &catalog) };
    let mut case = Case::new(&request.kind, object, &rules.matching(&request.kind, object), setting);
    let outcome = session.settle_by(review.lookup_deadline(TIME_TO_KEEP), &mut case, last_check, |_| None).await;

    // Tenants can write the annotation, so only the name of a real rule becomes a metric's label.
    let rule = rules.get(object.annotation(keys::RULE)).map(|rule| rule.name.to_string()).unwrap_or_default();
    let report = Report { resource: resource.clone(), object: object.clone(), rule };
    // A refusal is a 409 with no time to retry: a garbage collector that waits collects nothing else.
    Ok(match outcome {
        Outcome::NotOurs => Reply::allow(),
        Outcome::Retry(why) => Reply::deny(409, format!("Orderly keeps this object for now: {why}")),
        Outcome::Keep(kept) => {
            let Kept { owner, cause, why, edit } = *kept;
            context.background.cluster.patch(resource, object, &edit.patch(object)).await?;
            let message = format!("Kept, although {owner} is deleted: {why}");
            report.publish(context, cause, "Kept", &message).await;
            Reply::deny(409, message)
        }
        Outcome::Delete(owner) => {
            if webhook.confirming.0.lock().insert(object.uid.clone()) {
                tokio::spawn(report.once_deleted(webhook.clone(), owner));
            }
            Reply::allow()
        }
    })
}

struct Report {
    resource: Arc<Resource>,
    object: Meta,
    rule: String,
}

impl Report {
    /// Another webhook may still refuse the DELETE, so it is reported only once the object is seen to go.
    async fn once_deleted(self, webhook: Arc<Webhook>, owner: OwnerRef) {
        let Self { resource, object, .. } = &self;
        for tries in 1..=CONFIRMATION_TRIES {
            tokio::time::sleep(backoff(tries, FIRST_PAUSE, Duration::MAX)).await;
            if webhook.context.background.cluster.is_going(resource, object).await.unwrap_or(false) {
                let rule = object.annotation(keys::RULE).filter(|rule| !rule.is_empty());
                let rule = rule.map_or_else(|| "Orderly".to_owned(), |rule| format!("OwnershipRule {rule}"));
                let subject = format!("{}/{}", resource.kind.kind, object.name);
                let message =
                    format!("Kubernetes deleted {subject} with its owner {owner}, by the reference that {rule} set");
                self.publish(&webhook.context, "deleted", "GarbageCollected", &message).await;
                break;
            }
        }
        webhook.confirming.0.lock().remove(&object.uid);
    }

    async fn publish(&self, context: &Context, outcome: &str, reason: &str, message: &str) {
        let Self { resource, object, rule } = self;
        METRICS.last_checks.get_or_create(&[("rule", rule.clone()), ("outcome", outcome.to_owned())]).inc();
        tracing::info!(
            rule,
            kind = resource.kind.kind,
            namespace = object.namespace,
            name = object.name,
            outcome,
            "{message}"
        );
        let event = Event { resource, object, is_warning: false, reason, message };
        if let Err(error) = context.background.cluster.publish_anywhere(event).await {
            tracing::warn!(%error, namespace = object.namespace, "cannot leave an Event");
        }
    }
}
