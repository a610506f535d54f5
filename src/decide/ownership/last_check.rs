//! The last check: Kubernetes' garbage collector is about to delete an object by Orderly's reference.
//!
//! The reference was right when it was set, perhaps years ago. This decides whether it still is.

use super::case::{Case, Claim, Pending};
use super::marks::{Edit, Marks, ReferenceMark, TrackingMark};
use super::owner::installing_release;
use super::question::{Answer, CustomOwner, Question};
use super::reference::{self, Validity};
use super::{left_alone, usage};
use crate::api::meta::{Meta, OwnerRef};
use crate::api::teardown::Propagation;

#[derive(Debug, PartialEq)]
pub enum Outcome {
    /// Kubernetes would delete the object without Orderly too.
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

pub fn last_check(case: &Case<'_>) -> Pending<Outcome> {
    let object = case.object;
    let is_namespace_going = case.is_draining() || case.setting.namespace.is_some_and(Meta::is_deleting);
    if is_namespace_going || left_alone::out_of_reach(case.kind, object, case.setting.own_namespace).is_some() {
        return Ok(Outcome::NotOurs);
    }
    // Older garbage collectors send no resourceVersion precondition, so their DELETE can arrive after our patch.
    if object.owner_references.is_empty() && Marks::any_on(object) {
        return Ok(Outcome::Retry("it no longer has an owner reference".to_owned()));
    }
    let (marks, kept) = (Marks::of(object), left_alone::kept(object));
    let ours = if kept.is_some() { reference::to_withdraw(case, &marks) } else { marks.attached(object).cloned() };
    // Any other owner is gone too, or the garbage collector would not be here.
    let Some(mark) = ours.filter(|_| object.owner_references.len() == 1) else { return Ok(Outcome::NotOurs) };
    let keep = |cause: &'static str, why: &str, edit: Edit| {
        Ok(Outcome::Keep(Box::new(Kept { owner: mark.owner.clone(), cause, why: why.to_owned(), edit })))
    };
    let orphan = || Edit::orphan(object, marks.rule.as_deref(), &mark);

    if let Some(why) = kept {
        return keep("keep", why, orphan());
    }
    if mark.is_copied(object) {
        return keep("changed", "it was copied from another object, with that reference", Edit::unlink(object));
    }
    let claim = match reference::validity(case, &marks, &mark)? {
        Validity::Named(claim) => Some(claim),
        Validity::RuleGone => None,
        Validity::Outdated(why) => return keep("changed", &why, Edit::unlink(object)),
        Validity::Unknown(why) => return Ok(Outcome::Retry(why)),
    };
    if let Some(owner) = CustomOwner::new(&mark.owner, mark.created) {
        match case.answer(&Question::Uninstalled(owner))? {
            Answer::Present(found) => return keep("uninstalled", &found.what, orphan()),
            Answer::Unknown(doubt) => {
                return Ok(Outcome::Retry(format!("its owner's CRD is unknown: {}", doubt.reason)));
            }
            Answer::Absent | Answer::Mismatch => {}
        }
    }
    if let Some(why) = doubt_about_owner(case, &mark)? {
        return Ok(Outcome::Retry(why));
    }
    if usage::can_be_named(case.kind) {
        let tracked = claim.map(|claim| track_by_use(case, claim, &mark));
        match (case.answer(&Question::StillUsed(case.target(), mark.owner.uid.clone()))?, tracked) {
            (Answer::Present(user), tracked) => {
                return keep("used", &format!("{} still uses it", user.what), tracked.unwrap_or_else(orphan));
            }
            // The collector has time to list a large namespace. The garbage collector must not wait for that.
            (Answer::Unknown(doubt), Some(tracked)) => {
                return keep("unknown", &format!("its users could not be listed: {}", doubt.reason), tracked);
            }
            (Answer::Unknown(doubt), None) => {
                return Ok(Outcome::Retry(format!("its users could not be listed: {}", doubt.reason)));
            }
            (Answer::Absent | Answer::Mismatch, _) => {}
        }
    }
    if let Some(claim) = claim.filter(|claim| claim.searches()) {
        for release in installing_release(object) {
            match case.answer(&release)? {
                Answer::Present(found) => {
                    return keep("used", &format!("{} still uses it", found.what), track_by_use(case, claim, &mark));
                }
                Answer::Unknown(doubt) => {
                    return Ok(Outcome::Retry(format!("{release} could not be looked up: {}", doubt.reason)));
                }
                Answer::Absent | Answer::Mismatch => {}
            }
        }
    }
    Ok(Outcome::Delete(mark.owner))
}

/// The reference may have been moved to a live owner since the garbage collector read the object.
fn doubt_about_owner(case: &Case<'_>, mark: &ReferenceMark) -> Pending<Option<String>> {
    let question = Question::Exact { owner: mark.owner.clone(), namespace: case.object.namespace.clone() };
    Ok(match case.answer(&question)? {
        Answer::Present(found) if found.deletion() == Some(Propagation::Foreground) => None,
        Answer::Present(found) => Some(format!("its owner {} still exists", found.what)),
        Answer::Unknown(doubt) => Some(format!("{question} could not be looked up: {}", doubt.reason)),
        Answer::Absent | Answer::Mismatch => None,
    })
}

/// Swaps the reference for the collector's clock, which starts once nothing uses the object.
fn track_by_use(case: &Case<'_>, claim: &Claim, mark: &ReferenceMark) -> Edit {
    let owners = claim.outlived(case.kind, case.object).fingerprint();
    let tracking = TrackingMark { owners, seen: true, ..TrackingMark::default() };
    Edit { unlink: Some(mark.owner.uid.clone()), ..Edit::track(case.object, &claim.rule.name, tracking) }
}
