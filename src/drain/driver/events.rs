//! Tells of a teardown's progress in the log, and in Events for those who cannot read Teardowns.

use crate::api::{Item, Phase, Teardown, TeardownStatus};
use crate::drain::decide::Step;
use crate::k8s::Cluster;
use crate::k8s::events::Event;
use crate::util::text::{counted, sentence, some_of};

struct Notice {
    is_warning: bool,
    reason: &'static str,
    message: String,
}

pub async fn publish(cluster: &Cluster, teardown: &Teardown, step: &Step<'_>, namespace: Option<&Item>) {
    let name = &teardown.spec.namespace.name;
    let before = teardown.status.clone().unwrap_or_default();
    // The log names each abandoned object, even when the record has no more room for names.
    for entry in step.status.abandoned.iter().filter(|entry| !entry.removed && !before.abandoned.contains(entry)) {
        tracing::warn!(namespace = name, kind = entry.kind, name = entry.name, finalizers = ?entry.finalizers, by = entry.by, reason = entry.reason, "abandoning cleanup");
    }
    // A Terminating namespace rejects Events, and a new namespace of the same name must not get them.
    let home = namespace
        .filter(|namespace| namespace.meta.uid == teardown.spec.namespace.uid && !namespace.meta.is_deleting());
    for Notice { is_warning, reason, message } in notices(teardown, &before, step) {
        let release = teardown.spec.release.as_ref().map(|release| &release.name);
        tracing::info!(namespace = name, release, reason, "{message}");
        let Some(Item { resource, meta, .. }) = home else { continue };
        let event = Event { resource, object: meta, is_warning, reason, message: &message };
        if let Err(error) = cluster.publish(event).await {
            tracing::debug!(%error, namespace = name, "cannot leave an Event");
        }
    }
}

fn notices(teardown: &Teardown, before: &TeardownStatus, step: &Step<'_>) -> Vec<Notice> {
    let (status, name) = (&step.status, teardown.spec.argument());
    let is_release = teardown.spec.release.is_some();
    let subject = teardown.spec.subject();
    let mut all = Vec::new();
    let mut add = |happened: bool, is_warning: bool, reason: &'static str, message: String| {
        all.extend(happened.then_some(Notice { is_warning, reason, message }));
    };
    let entered = |phase: Phase| status.phase == phase && before.phase != phase;
    let requester = teardown.spec.requester.as_ref().map_or("", |user| &user.username);

    let began = before.fewest_remaining.is_none() && status.fewest_remaining.is_some();
    let remaining = counted(status.remaining, "object");
    let deed = if is_release { format!("uninstalling {subject}") } else { "deleting this namespace".to_owned() };
    add(began, false, "DrainStarted", format!("{requester} is {deed}. Orderly first drains {remaining}"));
    let widened: Vec<&Item> = step.widened().collect();
    let ordered: Vec<&Item> = step.delete.iter().copied().filter(|item| !step.is_widened(item)).collect();
    let names = |items: &[&Item]| some_of(items, 5, items.len());
    add(!ordered.is_empty(), false, "Draining", format!("Deleting {}", names(&ordered)));
    let reason = if status.evicted_at == before.evicted_at { "Widening" } else { "Evicting" };
    let message = format!("The drain makes no progress, so it also deletes {}", names(&widened));
    add(!widened.is_empty(), true, reason, message);
    let blocked = format!("{} See: orderly status {name}", sentence(&status.message));
    add(entered(Phase::Blocked), true, "DrainBlocked", blocked);
    let abandoned = status.abandoned_count.saturating_sub(before.abandoned_count);
    let decision = status.abandoned.last().map(|entry| format!("{} ({})", entry.by, entry.reason)).unwrap_or_default();
    let message = format!("Giving up the cleanup of {}, on the word of {decision}", counted(abandoned, "object"));
    add(abandoned > 0, true, "Abandoning", message);
    add(entered(Phase::Cancelled), true, "DrainCancelled", status.message.clone());
    let released = status.released_at.is_some() && before.released_at.is_none();
    let next =
        if is_release { format!("Helm deletes the rest of {subject}") } else { "deleting the namespace".to_owned() };
    let message = format!("Nothing is left to drain; {next}");
    add(released && status.unfinished == 0, false, "Drained", message);
    let unfinished = counted(status.unfinished, "object");
    let gift =
        if is_release { format!("Helm is given {subject}") } else { "Kubernetes is given the namespace".to_owned() };
    let message = format!("{gift} with {unfinished} not cleaned up");
    add(released && status.unfinished > 0, true, "HandedOver", message);
    add(status.phase.is_completed(), status.phase == Phase::CompletedWithResidue, "Completed", status.message.clone());
    all
}
