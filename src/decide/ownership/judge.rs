//! What becomes of an object that exists: adopt it, keep its reference right, or leave it to the collector.

use std::time::Duration;

use jiff::Timestamp;

use super::case::{Case, Claim, Pending};
use super::left_alone;
use super::marks::{Edit, Marks, ReferenceMark};
use super::question::{Answer, Question};
use super::reference::{self, Validity};
use super::tracking::{SEARCH_INTERVAL, track};
use super::verdict::{State, Verdict};
use crate::api::keys;
use crate::api::meta::Meta;
use crate::decide::{duration, text};

/// A new object is not written to for this long, so that its creator's next update does not conflict.
const SETTLING: Duration = Duration::from_secs(5);

/// Before this, the reconciler leaves the object alone. Removing our reference from a kept or a co-owned object cannot wait.
pub fn settles_at(object: &Meta) -> Timestamp {
    let is_urgent = left_alone::kept(object).is_some() || object.owner_references.len() > 1;
    object
        .creation_timestamp
        .filter(|_| !is_urgent)
        .map_or(Timestamp::MIN, |created| duration::after(created, SETTLING))
}

/// How soon an answer that no watch covers must be asked for again.
pub fn poll_interval(case: &Case<'_>) -> Option<Duration> {
    let intervals = case.answers.iter().filter_map(|answered| match answered {
        (Question::External { service, .. }, _) => Some(service.interval),
        (Question::Mentioned(_), Answer::Present(_)) => Some(SEARCH_INTERVAL),
        _ => None,
    });
    intervals.min()
}

/// Judges the object by `claims`: the acting ones, or any others for a preview.
///
/// `now` must follow the answers, since a clock starts at it. `Delete` must then be confirmed by new ones.
pub fn judge(case: &Case<'_>, claims: &[&Claim], now: Timestamp) -> Pending<Verdict> {
    let object = case.object;
    let marks = Marks::of(object);
    let marked = claims.iter().find(|claim| marks.rule.as_deref() == Some(&*claim.rule.name));
    let first = marked.or(claims.first()).copied();
    let left_alone = |why: &str| Verdict::new(first, State::LeftAlone, format!("left alone: {why}"));

    if let Some(why) = left_alone::out_of_reach(case.kind, object, case.setting.own_namespace) {
        return Ok(left_alone(why));
    }
    if let Some(why) = left_alone::kept(object) {
        return Ok(left_alone(why).writing(withdrawal(case, &marks), object));
    }
    if let Some(mark) = marks.attached(object) {
        return follow(case, first, &marks, mark);
    }
    // A rule in `Report` changes nothing, not even a clock that it no longer needs.
    let is_reporting = case.setting.rules.get(marks.rule.as_deref()).is_some_and(|rule| !rule.acts());
    let reset = |verdict: Verdict| verdict.writing(clock_reset(object, &marks).filter(|_| !is_reporting), object);
    if let Some(owner) = object.owner_references.first() {
        let why = format!("owned by {}; Orderly did not set that reference", text::printable(&owner.to_string()));
        return Ok(reset(Verdict::new(first, State::Owned, why)));
    }
    if let Some(why) = left_alone::managed_elsewhere(case.kind, object) {
        return Ok(reset(left_alone(why)));
    }
    let Some(first) = first else {
        let verdict = Verdict::new(None, State::NotJudged, "no rule applies");
        // `orderly release` finds the objects of a deleted rule by their annotations.
        return Ok(if case.setting.rules.get(marks.rule.as_deref()).is_some() { reset(verdict) } else { verdict });
    };
    if let Some(mark) = &marks.reference {
        return repair(case, first, &marks, mark);
    }
    let naming: Vec<&Claim> = claims.iter().copied().filter(|claim| !claim.candidates.is_empty()).collect();
    match naming.first() {
        Some(lead) => track(case, &naming, lead, marks.tracking.as_ref(), now),
        None if first.rule.owners.is_empty() => {
            Ok(Verdict::new(Some(first), State::Ownerless, "has no owner; the rule only enforces"))
        }
        None => {
            let detail =
                first.impossible_name.as_ref().map(|name| format!(" ({} cannot be a name)", text::quoted(name)));
            let why =
                format!("not judged: none of the rule's owners can be named for it{}", detail.unwrap_or_default());
            Ok(reset(Verdict::new(Some(first), State::NotJudged, why)))
        }
    }
}

/// For a kept object: no reference and no clock.
fn withdrawal(case: &Case<'_>, marks: &Marks) -> Option<Edit> {
    match reference::to_withdraw(case, marks) {
        Some(mark) if is_put_back(case.object, &mark) => None,
        Some(mark) => Some(Edit::orphan(case.object, marks.rule.as_deref(), &mark)),
        None => clock_reset(case.object, marks),
    }
}

/// Whether another client wrote the marked reference. It would only write it again, so it is left to the last check.
fn is_put_back(object: &Meta, mark: &ReferenceMark) -> bool {
    let mut managers = object.managers_of(&mark.owner).peekable();
    let is_marked = !mark.uid.is_empty() && !mark.is_copied(object);
    is_marked && managers.peek().is_some() && managers.all(|manager| manager != keys::ORDERLY)
}

/// An object that has left the collector's care starts afresh if it ever comes back.
fn clock_reset(object: &Meta, marks: &Marks) -> Option<Edit> {
    (marks.tracking.is_some() && marks.reference.is_none()).then(|| Edit::forget(object))
}

/// The object has Orderly's reference. Once that is removed, the object is judged again like a new one.
fn follow(case: &Case<'_>, first: Option<&Claim>, marks: &Marks, mark: &ReferenceMark) -> Pending<Verdict> {
    let object = case.object;
    let owner = text::printable(&mark.owner.to_string());
    let owned = |how: &str| Verdict::new(first, State::Owned, format!("owned by {owner}; {how}"));
    let validity = if mark.is_copied(object) {
        Validity::Outdated("it was copied from another object".to_owned())
    } else if let Some(other) = object.owner_references.iter().find(|other| other.uid != mark.owner.uid) {
        // Kubernetes keeps an object while any owner exists, so our reference would keep it past that one.
        Validity::Outdated(format!("another client gave it the owner {}", text::printable(&other.to_string())))
    } else {
        reference::validity(case, marks, mark)?
    };
    Ok(match validity {
        Validity::Named(claim) => {
            // Annotations that a tool has stripped are not written again: the tool would report them as drift.
            let is_annotated = object.annotations.contains_key(keys::REFERENCE);
            let binding = Edit::mark_reference(object, Some(&claim.rule.name), mark);
            owned("Kubernetes deletes it when its owner goes")
                .writing(Some(binding).filter(|_| is_annotated && claim.rule.acts()), object)
        }
        Validity::RuleGone => owned("Kubernetes deletes it when its owner goes"),
        Validity::Unknown(why) => Verdict { state: State::Unknown, ..owned(&why) },
        Validity::Outdated(why) => {
            let may_write = case.setting.rules.get(marks.rule.as_deref()).is_none_or(|rule| rule.acts());
            Verdict::new(
                first,
                State::NotJudged,
                format!("it has a reference to {owner}, but will not go with it: {why}"),
            )
            .writing((may_write && !is_put_back(object, mark)).then(|| Edit::unlink(object)), object)
        }
    })
}

/// The object once had our reference. A PUT may have dropped it, or `--cascade=orphan`.
fn repair(case: &Case<'_>, claim: &Claim, marks: &Marks, mark: &ReferenceMark) -> Pending<Verdict> {
    let (object, owner) = (case.object, &mark.owner);
    let named = text::printable(&owner.to_string());
    let verdict = |state: State, why: String| Verdict::new(Some(claim), state, why);
    let kept =
        |why: String| verdict(State::Ownerless, format!("{why}; it is kept, and is never given to another owner"));
    if owner.uid.is_empty() || !text::is_object_name(&owner.name) {
        return Ok(kept("it once had a reference whose record cannot be read".to_owned()));
    }
    let created = match case.answer(&Question::Exact { owner: owner.clone(), namespace: object.namespace.clone() })? {
        Answer::Present(found) if found.deletion().is_none() => found.custom().and_then(|owner| owner.created),
        Answer::Present(_) => return Ok(kept(format!("it was orphaned by {named}"))),
        Answer::Absent | Answer::Mismatch => {
            return Ok(kept(format!("it outlived {named} with its reference removed")));
        }
        Answer::Unknown(doubt) => {
            return Ok(verdict(State::Unknown, format!("{named} could not be looked up: {}", doubt.reason)));
        }
    };
    Ok(match reference::validity(case, marks, mark)? {
        Validity::Named(naming) if naming.rule.acts() == claim.rule.acts() => verdict(
            State::Owned,
            format!("owned by {named}, and has lost its reference"),
        )
        .writing(Some(Edit::link(object, &naming.rule.name, &ReferenceMark { created, ..mark.clone() })), object),
        Validity::Named(_) => verdict(State::NotJudged, format!("not judged: another rule links it to {named}")),
        Validity::Unknown(why) => verdict(State::Unknown, why),
        Validity::RuleGone | Validity::Outdated(_) => {
            verdict(State::NotJudged, format!("it no longer belongs to {named}"))
                .writing(Some(Edit::unlink(object)), object)
        }
    })
}
