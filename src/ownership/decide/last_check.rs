//! The last check: Kubernetes' garbage collector is about to delete an object by Orderly's reference.
//!
//! The reference was right when it was set, perhaps years ago. This decides whether it still is.

use super::owner::installing_release;
use super::reference::{self, Validity};
use super::{
    CustomOwner, Dependent, Edit, OwnerQuery, OwnerState, OwnershipAnnotations, Pending, ReferenceRecord, RuleMatch,
    TrackingRecord, left_alone, usage,
};
use crate::api::{Meta, OwnerRef, Propagation};

#[derive(Debug, PartialEq)]
pub enum Outcome {
    /// The deletion does not follow from a reference that Orderly set.
    NotOurs,
    /// The object goes with this owner.
    Delete(OwnerRef),
    /// Remove the reference, and refuse.
    Keep(Box<Kept>),
    /// Refuse for now, for this reason. The garbage collector reads the object again, and retries if it must.
    Retry(String),
}

#[derive(Debug, PartialEq)]
pub struct Kept {
    pub owner: OwnerRef,
    /// A label for metrics.
    pub cause: &'static str,
    pub why: String,
    pub edit: Edit,
}

pub fn last_check(dependent: &Dependent<'_>) -> Pending<Outcome> {
    let object = dependent.object;
    let is_namespace_going = dependent.is_draining() || dependent.env.namespace.is_some_and(Meta::is_deleting);
    if is_namespace_going || left_alone::never_written(dependent.kind, object, dependent.env.own_namespace).is_some() {
        return Ok(Outcome::NotOurs);
    }
    // Older garbage collectors send no resourceVersion precondition, so their DELETE can arrive after our patch.
    if object.owner_references.is_empty() && OwnershipAnnotations::any_on(object) {
        return Ok(Outcome::Retry("it no longer has an owner reference".to_owned()));
    }
    let (stored, kept) = (OwnershipAnnotations::of(object), left_alone::kept(object));
    let ours =
        if kept.is_some() { reference::to_withdraw(dependent, &stored) } else { stored.attached(object).cloned() };
    // Any other owner is gone too, or the garbage collector would not be here.
    let Some(record) = ours.filter(|_| object.owner_references.len() == 1) else { return Ok(Outcome::NotOurs) };
    let keep = |cause: &'static str, why: &str, edit: Edit| {
        Ok(Outcome::Keep(Box::new(Kept { owner: record.owner.clone(), cause, why: why.to_owned(), edit })))
    };
    let orphan = || Edit::orphan(object, stored.rule.as_deref(), &record);

    if let Some(why) = kept {
        return keep("keep", why, orphan());
    }
    if record.is_copied(object) {
        return keep("changed", "it was copied from another object, with that reference", Edit::unlink(object));
    }
    let matched = match reference::validity(dependent, &stored, &record)? {
        Validity::Named(matched) => Some(matched),
        Validity::RuleGone => None,
        Validity::Outdated(why) => return keep("changed", &why, Edit::unlink(object)),
        Validity::Unknown(why) => return Ok(Outcome::Retry(why)),
    };
    if let Some(owner) = CustomOwner::new(&record.owner, record.created) {
        match dependent.answer(&OwnerQuery::Uninstalled(owner))? {
            OwnerState::Present(found) => return keep("uninstalled", &found.what, orphan()),
            OwnerState::Unknown(failure) => {
                return Ok(Outcome::Retry(format!("its owner's CRD is unknown: {}", failure.reason)));
            }
            OwnerState::Absent | OwnerState::Mismatch => {}
        }
    }
    if let Some(why) = reason_to_retry(dependent, &record)? {
        return Ok(Outcome::Retry(why));
    }
    if usage::can_be_named(dependent.kind) {
        let tracked = matched.map(|matched| track_by_use(dependent, matched, &record));
        match (dependent.answer(&OwnerQuery::StillUsed(dependent.target(), record.owner.uid.clone()))?, tracked) {
            (OwnerState::Present(user), tracked) => {
                return keep("used", &format!("{} still uses it", user.what), tracked.unwrap_or_else(orphan));
            }
            // Leave it to Orderly's collector, which has time to list a large namespace. This DELETE cannot wait.
            (OwnerState::Unknown(failure), Some(tracked)) => {
                return keep("unknown", &format!("its users could not be listed: {}", failure.reason), tracked);
            }
            (OwnerState::Unknown(failure), None) => {
                return Ok(Outcome::Retry(format!("its users could not be listed: {}", failure.reason)));
            }
            (OwnerState::Absent | OwnerState::Mismatch, _) => {}
        }
    }
    if let Some(matched) = matched.filter(|matched| matched.searches()) {
        for release in installing_release(object) {
            match dependent.answer(&release)? {
                OwnerState::Present(found) => {
                    let edit = track_by_use(dependent, matched, &record);
                    return keep("used", &format!("{} still uses it", found.what), edit);
                }
                OwnerState::Unknown(failure) => {
                    return Ok(Outcome::Retry(release.failed(failure)));
                }
                OwnerState::Absent | OwnerState::Mismatch => {}
            }
        }
    }
    Ok(Outcome::Delete(record.owner))
}

/// For an object that may go, but of which no copy can be saved. The collector takes it over, and tries again.
pub fn unsaved(dependent: &Dependent<'_>, why: String) -> Outcome {
    let stored = OwnershipAnnotations::of(dependent.object);
    let matched = dependent.acting().into_iter().find(|matched| !matched.candidates.is_empty());
    match stored.attached(dependent.object).zip(matched) {
        Some((record, matched)) => {
            let edit = track_by_use(dependent, matched, record);
            Outcome::Keep(Box::new(Kept { owner: record.owner.clone(), cause: "unsaved", why, edit }))
        }
        None => Outcome::Retry(why),
    }
}

/// The reference may have been moved to a live owner since the garbage collector read the object.
fn reason_to_retry(dependent: &Dependent<'_>, record: &ReferenceRecord) -> Pending<Option<String>> {
    let query = OwnerQuery::exact(&record.owner, &dependent.object.namespace);
    Ok(match dependent.answer(&query)? {
        OwnerState::Present(found) if found.deletion() == Some(Propagation::Foreground) => None,
        OwnerState::Present(found) => Some(format!("its owner {} still exists", found.what)),
        OwnerState::Unknown(failure) => Some(query.failed(failure)),
        OwnerState::Absent | OwnerState::Mismatch => None,
    })
}

/// Swaps the reference for the collector's clock, which starts once nothing uses the object.
fn track_by_use(dependent: &Dependent<'_>, matched: &RuleMatch, record: &ReferenceRecord) -> Edit {
    let owners = matched.outlived(dependent.kind, dependent.object).fingerprint();
    let tracking = TrackingRecord { owners, seen: true, ..TrackingRecord::default() };
    Edit { unlink: Some(record.owner.uid.clone()), ..Edit::track(dependent.object, &matched.rule.name, tracking) }
}
