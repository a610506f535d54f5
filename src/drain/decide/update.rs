//! What a person may change in a Teardown, and the stamps that say who did.

use crate::api::teardown::Action;
use crate::api::{Abandon, Phase, Teardown, TeardownSpec, keys};
use crate::relations::finalizers;
use crate::util::text;

const MAX_ENTRIES: usize = 100;
/// The reason is repeated for each abandoned object.
pub const MAX_REASON_BYTES: usize = 400;

/// The spec to store, or why the edit is refused. `is_active` says whether the namespace is still Active.
pub fn validate_update(old: &Teardown, new: &Teardown, user: &str, is_active: bool) -> Result<TeardownSpec, String> {
    let mut spec = new.spec.clone();
    let unstamped = |entry: &Abandon| Abandon { by: None, ..entry.clone() };
    let kept = old.spec.abandon.len();
    if !spec.abandon.iter().take(kept).map(unstamped).eq(old.spec.abandon.iter().map(unstamped)) {
        return Err("spec.abandon is a record: entries can be added at its end, but not changed or removed".to_owned());
    }
    let mut added = spec.abandon.split_off(kept);
    if says_abandon(new)? && !says_abandon(old).unwrap_or(false) {
        added.push(Abandon { reason: format!("annotated {}", keys::ABANDON), ..Abandon::default() });
    }
    added.iter().enumerate().try_for_each(|(index, entry)| {
        check_entry(entry).map_err(|why| format!("spec.abandon[{}].{why}", kept + index))
    })?;
    if kept + added.len() > MAX_ENTRIES {
        return Err(format!("spec.abandon is limited to {MAX_ENTRIES} entries; add one that covers a whole kind"));
    }
    let has_new_action = spec.action != old.spec.action;
    if has_new_action || !added.is_empty() {
        check_still_open(old, spec.action.filter(|_| has_new_action), is_active)?;
    }
    let stamped = added.into_iter().map(|entry| Abandon { by: Some(user.to_owned()), ..entry });
    spec.abandon = old.spec.abandon.iter().cloned().chain(stamped).collect();
    spec.warnings.clone_from(&old.spec.warnings);
    if !has_new_action {
        (spec.action_by, spec.action_reason) = (old.spec.action_by.clone(), old.spec.action_reason.clone());
    } else if spec.action.is_none() {
        return Err("spec.action cannot be taken back".to_owned());
    } else {
        let checked = spec.action_reason.as_deref().map_or(Ok(()), check_reason);
        checked.map_err(|why| format!("spec.actionReason: {why}"))?;
        spec.action_by = Some(user.to_owned());
    }
    Ok(spec)
}

fn check_still_open(old: &Teardown, action: Option<Action>, is_active: bool) -> Result<(), String> {
    let is_released = old.is_released() || old.spec.requester.is_none();
    // If the drain's final DELETE was refused, the namespace is still Active, so a Cancel is still possible.
    let is_refused = old.spec.requester.is_some() && old.phase() == Phase::Blocked && is_active;
    if old.is_cancelled() {
        Err(format!(
            "this deletion was cancelled; to start another, first run: kubectl delete {} {}",
            old.spec.kind(),
            old.name()
        ))
    } else if old.spec.release.is_some() && (old.is_closed() || is_released) {
        Err("the release's drain has ended".to_owned())
    } else if old.phase().is_completed() {
        Err("the namespace is gone, and its record is closed".to_owned())
    } else if action == Some(Action::Cancel) && (is_released && !is_refused || old.phase() == Phase::Terminating) {
        Err("it is too late to cancel: the namespace is Terminating, and Kubernetes cannot undo that".to_owned())
    } else {
        Ok(())
    }
}

fn check_entry(entry: &Abandon) -> Result<(), String> {
    check_reason(&entry.reason).map_err(|why| format!("reason: {why}"))?;
    if [&entry.group, &entry.kind, &entry.name, &entry.finalizer].into_iter().flatten().any(|field| field.len() > 320) {
        return Err("name: a group, kind, name or finalizer is longer than any can be".to_owned());
    }
    match &entry.finalizer {
        Some(finalizer) if finalizers::is_kubernetes(finalizer) => {
            Err(format!("finalizer: {finalizer} is Kubernetes' own, and is never removed"))
        }
        _ => Ok(()),
    }
}

pub fn check_reason(reason: &str) -> Result<(), String> {
    if reason.trim().is_empty() || reason.len() > MAX_REASON_BYTES {
        Err(format!("say why, in 1 to {MAX_REASON_BYTES} bytes"))
    } else {
        Ok(())
    }
}

/// As Go's `ParseBool` reads it.
fn says_abandon(teardown: &Teardown) -> Result<bool, String> {
    let annotation = teardown.metadata.annotations.as_ref().and_then(|all| all.get(keys::ABANDON));
    match annotation.map(String::as_str) {
        Some("1" | "t" | "T" | "true" | "TRUE" | "True") => Ok(true),
        Some("0" | "f" | "F" | "false" | "FALSE" | "False") | None => Ok(false),
        Some(other) => {
            Err(format!("the annotation {} must be true or false, not {}", keys::ABANDON, text::quoted(other)))
        }
    }
}
