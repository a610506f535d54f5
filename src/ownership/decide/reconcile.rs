//! What becomes of an object that exists: adopt it, keep its reference right, or leave it to the collector.

use std::time::Duration;

use jiff::Timestamp;

use super::reference::{self, Validity};
use super::tracking::{SEARCH_INTERVAL, track};
use super::{
    Decision, Dependent, Edit, OwnerQuery, OwnerState, OwnershipAnnotations, Pending, ReferenceRecord, RuleMatch,
    State, copy, left_alone, orphan,
};
use crate::api::{Meta, keys};
use crate::util::{duration, text};

/// A new object is not written to for this long, so that its creator's next update does not conflict.
const SETTLING: Duration = Duration::from_secs(5);

/// How often an object that waits for a hook to finish is looked at.
const HOOK_INTERVAL: Duration = Duration::from_secs(20);

/// Before this, the reconciler leaves the object alone. Removing our reference from a kept or a co-owned object cannot wait.
pub fn settles_at(object: &Meta) -> Timestamp {
    let is_urgent = left_alone::kept(object).is_some() || object.owner_references.len() > 1;
    let created = object.creation_timestamp.filter(|_| !is_urgent);
    created.map_or(Timestamp::MIN, |created| duration::after(created, SETTLING))
}

/// How soon a lookup that no watch covers must be repeated.
pub fn poll_interval(dependent: &Dependent<'_>) -> Option<Duration> {
    let intervals = dependent.answers.iter().filter_map(|answered| match answered {
        (OwnerQuery::External { service, .. }, _) => Some(service.interval),
        (OwnerQuery::Mentioned(_) | OwnerQuery::Granted(..) | OwnerQuery::HookListed(_), OwnerState::Present(_)) => {
            Some(SEARCH_INTERVAL)
        }
        (OwnerQuery::InUse(..), OwnerState::Present(found)) => found.searched.as_ref().map(|_| SEARCH_INTERVAL),
        (OwnerQuery::HookRunning(_), OwnerState::Present(_)) => Some(HOOK_INTERVAL),
        _ => None,
    });
    let record = OwnershipAnnotations::of(dependent.object).reference.filter(|record| record.orphaned.is_some());
    let has_owner = |answered: &_| matches!(answered, (OwnerQuery::Exact { .. }, OwnerState::Present(_)));
    let is_unconfirmed = record.is_some() && dependent.answers.iter().any(has_owner);
    intervals.chain(is_unconfirmed.then_some(orphan::REQUEST_LIMIT)).min()
}

/// Reconciles the object under `matches`: those of the acting rules, or any others for a preview.
///
/// Take `now` after the lookups, since a clock starts at it. Confirm a `Delete` with fresh lookups.
pub fn reconcile(dependent: &Dependent<'_>, matches: &[&RuleMatch], now: Timestamp) -> Pending<Decision> {
    let object = dependent.object;
    let stored = OwnershipAnnotations::of(object);
    let recorded = matches.iter().find(|matched| stored.rule.as_deref() == Some(&*matched.rule.name));
    let first = recorded.or(matches.first()).copied();
    let left_alone = |why: &str| Decision::new(first, State::LeftAlone, format!("left alone: {why}"));

    if let Some(why) = left_alone::never_written(dependent.kind, object, dependent.env.own_namespace) {
        return Ok(left_alone(why));
    }
    if let Some(why) = left_alone::kept(object) {
        return Ok(left_alone(why).writing(withdrawal(dependent, &stored), object));
    }
    if let Some(edit) = copy::mark(dependent)? {
        let why = format!("it is a copy of an object with the same owner; to adopt it, remove {}", keys::REFERENCE);
        return Ok(left_alone(&why).writing(Some(edit).filter(|_| first.is_some()), object));
    }
    if let Some(record) = stored.attached(object) {
        return follow(dependent, first, &stored, record);
    }
    // A rule in `Report` changes nothing, not even a clock that it no longer needs.
    let is_reporting = dependent.env.rules.get(stored.rule.as_deref()).is_some_and(|rule| !rule.acts());
    let reset = |decision: Decision| decision.writing(clock_reset(object, &stored).filter(|_| !is_reporting), object);
    if let Some(owner) = object.owner_references.first() {
        let why = format!("owned by {}; Orderly did not set that reference", text::printable(&owner.to_string()));
        return Ok(reset(Decision::new(first, State::Owned, why)));
    }
    if let Some(why) = left_alone::managed_elsewhere(dependent.kind, object) {
        return Ok(reset(left_alone(why)));
    }
    let Some(first) = first else {
        let decision = Decision::new(None, State::NotJudged, "no rule applies");
        // `orderly release` finds the objects of a deleted rule by their annotations.
        return Ok(if dependent.env.rules.get(stored.rule.as_deref()).is_some() { reset(decision) } else { decision });
    };
    if let Some(record) = &stored.reference {
        return repair(dependent, first, &stored, record, now);
    }
    let naming: Vec<&RuleMatch> = matches.iter().copied().filter(|matched| !matched.candidates.is_empty()).collect();
    match naming.first() {
        Some(lead) => track(dependent, &naming, lead, stored.tracking.as_ref(), now),
        None if first.rule.owners.is_empty() => {
            Ok(Decision::new(Some(first), State::Ownerless, "has no owner; the rule only enforces"))
        }
        None => {
            let detail =
                first.impossible_name.as_ref().map(|name| format!(" ({} cannot be a name)", text::quoted(name)));
            let why =
                format!("not judged: none of the rule's owners can be named for it{}", detail.unwrap_or_default());
            Ok(reset(Decision::new(Some(first), State::NotJudged, why)))
        }
    }
}

/// For a kept object: no reference and no clock.
fn withdrawal(dependent: &Dependent<'_>, stored: &OwnershipAnnotations) -> Option<Edit> {
    match reference::to_withdraw(dependent, stored) {
        Some(record) if is_put_back(dependent.object, &record) => None,
        Some(record) => Some(Edit::orphan(dependent.object, stored.rule.as_deref(), &record)),
        None => clock_reset(dependent.object, stored),
    }
}

/// Whether another client wrote the recorded reference. That client would only write it again, so it is left to the last check.
fn is_put_back(object: &Meta, record: &ReferenceRecord) -> bool {
    let mut managers = object.managers_of(&record.owner).peekable();
    let is_recorded = !record.uid.is_empty() && !record.is_copied(object);
    is_recorded && managers.peek().is_some() && managers.all(|manager| manager != keys::ORDERLY)
}

/// Drops the tracking record, so that the clock starts from zero if the object is ever tracked again.
fn clock_reset(object: &Meta, stored: &OwnershipAnnotations) -> Option<Edit> {
    (stored.tracking.is_some() && stored.reference.is_none()).then(|| Edit::forget(object))
}

/// The object has Orderly's reference. Once that is removed, the object is reconciled again like a new one.
fn follow(
    dependent: &Dependent<'_>,
    first: Option<&RuleMatch>,
    stored: &OwnershipAnnotations,
    record: &ReferenceRecord,
) -> Pending<Decision> {
    let object = dependent.object;
    let owner = text::printable(&record.owner.to_string());
    let owned = |how: &str| Decision::new(first, State::Owned, format!("owned by {owner}; {how}"));
    let validity = if record.is_copied(object) {
        Validity::Outdated("it was copied from another object".to_owned())
    } else if let Some(other) = object.owner_references.iter().find(|other| other.uid != record.owner.uid) {
        // Kubernetes keeps an object while any owner exists, so our reference would keep it past that one.
        Validity::Outdated(format!("another client gave it the owner {}", text::printable(&other.to_string())))
    } else {
        reference::validity(dependent, stored, record)?
    };
    Ok(match validity {
        Validity::Named(matched) => {
            // Annotations that a tool has stripped are not written again: the tool would report them as drift.
            let is_annotated = object.annotations.contains_key(keys::REFERENCE);
            let binding = Edit::record_reference(object, Some(&matched.rule.name), record);
            owned("Kubernetes deletes it when its owner goes")
                .writing(Some(binding).filter(|_| is_annotated && matched.rule.acts()), object)
        }
        Validity::RuleGone => owned("Kubernetes deletes it when its owner goes"),
        Validity::Unknown(why) => Decision { state: State::Unknown, ..owned(&why) },
        Validity::Outdated(why) => {
            let may_write = dependent.env.rules.get(stored.rule.as_deref()).is_none_or(|rule| rule.acts());
            let edit = (may_write && !is_put_back(object, record)).then(|| Edit::unlink(object));
            let why = format!("it has a reference to {owner}, but will not go with it: {why}");
            Decision::new(first, State::NotJudged, why).writing(edit, object)
        }
    })
}

/// The object once had an owner. A PUT may have dropped the reference, or the owner may have given the object up.
fn repair(
    dependent: &Dependent<'_>,
    matched: &RuleMatch,
    stored: &OwnershipAnnotations,
    record: &ReferenceRecord,
    now: Timestamp,
) -> Pending<Decision> {
    let (object, owner) = (dependent.object, &record.owner);
    let named = text::printable(&owner.to_string());
    let decision = |state: State, why: String| Decision::new(Some(matched), state, why);
    let kept =
        |why: String| decision(State::Ownerless, format!("{why}; it is kept, and is never given to another owner"));
    if owner.uid.is_empty() || !text::is_object_name(&owner.name) {
        return Ok(kept("it once had a reference whose record cannot be read".to_owned()));
    }
    let home = record.orphaned.as_ref().map_or(&object.namespace, |orphaned| &orphaned.namespace);
    let created = match dependent.answer(&OwnerQuery::exact(owner, home))? {
        OwnerState::Present(found) if found.deletion().is_none() => found.custom().and_then(|owner| owner.created),
        OwnerState::Present(_) => return Ok(kept(format!("it was orphaned by {named}"))),
        OwnerState::Absent | OwnerState::Mismatch => {
            return Ok(kept(format!("it outlived {named} with its reference removed")));
        }
        OwnerState::Unknown(failure) => {
            return Ok(decision(State::Unknown, format!("{named} could not be looked up: {}", failure.reason)));
        }
    };
    if let Some(orphaned) = &record.orphaned {
        // An edit of the owner is seen to have been stored once `where` fails. A deletion may be under way.
        let is_over = duration::between(orphaned.at, now) >= orphan::REQUEST_LIMIT
            || dependent.search(&[matched], false)?.mismatch.is_some();
        return Ok(decision(State::NotJudged, format!("not judged: {named} has asked to give it up"))
            .writing(is_over.then(|| Edit::unlink(object)), object));
    }
    Ok(match reference::validity(dependent, stored, record)? {
        Validity::Named(naming) if naming.rule.acts() == matched.rule.acts() => {
            let edit = Edit::link(object, &naming.rule.name, &ReferenceRecord { created, ..record.clone() });
            decision(State::Owned, format!("owned by {named}, and has lost its reference")).writing(Some(edit), object)
        }
        Validity::Named(_) => decision(State::NotJudged, format!("not judged: another rule links it to {named}")),
        Validity::Unknown(why) => decision(State::Unknown, why),
        Validity::RuleGone | Validity::Outdated(_) => {
            decision(State::NotJudged, format!("it no longer belongs to {named}"))
                .writing(Some(Edit::unlink(object)), object)
        }
    })
}
