//! The one line in a Teardown's status.

use crate::api::{Blocked, Phase, TeardownSpec, TeardownStatus};
use crate::util::text::{self, counted};

/// It contains no elapsed time, so that it changes only when the facts do.
/// `first` is the first object that the drain waits for.
pub fn message(status: &TeardownStatus, first: Option<&Blocked>, spec: &TeardownSpec) -> String {
    let deleted: u32 = status.deleted.iter().map(|kind| kind.count).sum();
    let name = first.map(|entry| format!("{}/{}", entry.kind, entry.name)).unwrap_or_default();
    let words = match (status.phase, first) {
        (Phase::Completed, _) if spec.requester.is_none() => {
            "gone; it was not drained, and this record shows nothing abandoned".to_owned()
        }
        (Phase::Completed, _) => format!("gone, after draining {}", counted(deleted, "object")),
        (Phase::CompletedWithResidue, _) => format!("gone, but {}", residue(status)),
        (Phase::Cancelled, _) if status.completed_at.is_some() => {
            format!(
                "the release has a newer revision, so its drain stopped after deleting {}",
                counted(deleted, "object")
            )
        }
        (Phase::Cancelled, _) => {
            let by = spec.action_by.as_deref().unwrap_or("unknown");
            format!("cancelled by {by} after deleting {}", counted(deleted, "object"))
        }
        (Phase::Blocked, Some(entry)) => {
            format!("blocked by {}: {}", text::some_of([name], 1, status.blocked_count as usize), entry.reason)
        }
        (Phase::Draining, _) if let Some(at) = status.starts_at => {
            let waiting = format!("nothing is deleted before {at:.0} (startAfter)");
            // A command's own drain has no record to cancel.
            let is_recorded = spec.requester.as_ref().is_some_and(|user| !user.username.is_empty());
            if is_recorded { format!("{waiting}; to stop it: orderly cancel {}", spec.namespace.name) } else { waiting }
        }
        (Phase::Draining, _) if let Some(release) = spec.release.as_ref().filter(|_| status.paused_at.is_some()) => {
            let again = format!("helm uninstall {} -n {}", release.name, spec.namespace.name);
            format!(
                "paused until Helm asks again ({} to go); if it has exited, run: {again}",
                counted(status.remaining, "object")
            )
        }
        (Phase::Terminating, _) if let Some(release) = &spec.release => {
            let again = format!("helm uninstall {} -n {}", release.name, spec.namespace.name);
            format!("Helm may delete the rest; if it has exited, run: {again}")
        }
        (Phase::Terminating, _) => "Kubernetes is removing what is left".to_owned(),
        (_, Some(entry)) if entry.name == "*" || status.released_at.is_some() => {
            format!("retrying {name}: {}", entry.reason)
        }
        (_, Some(_)) => format!("waiting for {name} ({} to go)", counted(status.remaining, "object")),
        (_, None) if spec.release.is_some() => "waiting for objects with finalizers".to_owned(),
        (_, None) => "deleting the namespace".to_owned(),
    };
    let unseen = status.unseen.first().filter(|_| status.phase == Phase::Draining);
    let aside =
        unseen.map_or_else(String::new, |name| format!("; APIService {name} is down, so its objects cannot be seen"));
    text::excerpt(&format!("{words}{aside}"), 600)
}

fn residue(status: &TeardownStatus) -> String {
    let parts = [
        (status.abandoned_count > 0)
            .then(|| format!("the cleanup of {} was abandoned", counted(status.abandoned_count, "object"))),
        (status.unfinished > 0)
            .then(|| format!("the cleanup of {} was left unfinished", counted(status.unfinished, "object"))),
        (!status.unseen.is_empty())
            .then(|| format!("{} could not be seen", text::some_of(&status.unseen, 3, status.unseen.len()))),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join(", and ")
}
