//! Keeps a reference right: removes it once it is outdated, and puts it back if it was dropped.

use jiff::Timestamp;

use super::orphan::REQUEST_LIMIT;
use super::validity::{Validity, reference_to_named_owner, to_withdraw, validity};
use crate::api::{Meta, keys};
use crate::ownership::decide::dependent::{
    Decision, Dependent, Edit, OwnershipAnnotations, Pending, ReferenceRecord, RuleMatch, State, Sure, unless_unknown,
};
use crate::ownership::decide::left_alone;
use crate::ownership::decide::owners::{OwnerQuery, OwnerState};
use crate::ownership::decide::rules::RuleSet;
use crate::util::{duration, text};

/// The object has Orderly's reference. Once that is removed, the object is reconciled again like a new one.
pub fn follow(dependent: &Dependent<'_>, first: Option<&RuleMatch>, record: &ReferenceRecord) -> Pending<Decision> {
    let object = dependent.object;
    let owner = text::printable(&record.owner.to_string());
    let owned = |state: State, how: &str| Decision::new(first, state, format!("owned by {owner}; {how}"));
    let validity = if record.is_copied(object) {
        Ok(Validity::Outdated("it was copied from another object".to_owned()))
    } else if let Some(other) = object.owner_references.iter().find(|other| other.uid != record.owner.uid) {
        // Kubernetes keeps an object while any owner exists, so our reference would keep it past that one.
        Ok(Validity::Outdated(format!("another client gave it the owner {}", text::printable(&other.to_string()))))
    } else {
        validity(dependent, record)
    };
    let in_force = || owned(State::Owned, "it goes when its owner does");
    let decision = validity.map(|validity| match validity {
        Validity::Named(matched) => {
            // Annotations that a tool has stripped are not written again: the tool would report them as drift.
            let is_annotated = object.annotations.contains_key(keys::REFERENCE);
            let binding = Edit::record_reference(object, Some(&matched.rule.name), record);
            in_force().writing(Some(binding).filter(|_| is_annotated && matched.rule.acts()), object)
        }
        Validity::RuleGone => in_force(),
        Validity::Outdated(why) => {
            let may_write = dependent.recorded_rule().is_none_or(|rule| rule.acts());
            let edit = (may_write && !is_put_back(object, record)).then(|| Edit::unlink(object));
            let why = format!("it has a reference to {owner}, but will not go with it: {why}");
            Decision::new(first, State::NotJudged, why).writing(edit, object)
        }
    });
    unless_unknown(decision, |why| owned(State::Unknown, &why))
}

/// The object once had an owner. A PUT may have dropped the reference, or the owner may have given the object up.
pub fn repair(
    dependent: &Dependent<'_>,
    matched: &RuleMatch,
    record: &ReferenceRecord,
    now: Timestamp,
) -> Sure<Decision> {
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
        OwnerState::Unknown(failure) => return Ok(decision(State::Unknown, failure.of(&named))),
    };
    if let Some(orphaned) = &record.orphaned {
        // An edit of the owner is seen to have been stored once `where` fails. A deletion may be under way.
        let is_over = duration::between(orphaned.at, now) >= REQUEST_LIMIT
            || dependent.search(&[matched], false)?.mismatch.is_some();
        return Ok(decision(State::NotJudged, format!("not judged: {named} has asked to give it up"))
            .writing(is_over.then(|| Edit::unlink(object)), object));
    }
    Ok(match validity(dependent, record)? {
        Validity::Named(naming) if naming.rule.acts() == matched.rule.acts() => {
            let edit = Edit::link(object, &naming.rule.name, &ReferenceRecord { created, ..record.clone() });
            decision(State::Owned, format!("owned by {named}, and has lost its reference")).writing(Some(edit), object)
        }
        Validity::Named(_) => decision(State::NotJudged, format!("not judged: another rule links it to {named}")),
        Validity::RuleGone | Validity::Outdated(_) => {
            decision(State::NotJudged, format!("it no longer belongs to {named}"))
                .writing(Some(Edit::unlink(object)), object)
        }
    })
}

/// Removes the reference from a kept object. `otherwise` is the edit for one that has none.
pub fn withdraw(dependent: &Dependent<'_>, otherwise: Option<Edit>) -> Option<Edit> {
    let (object, rule) = (dependent.object, dependent.stored.rule.as_deref());
    let Some(record) = to_withdraw(dependent) else { return otherwise };
    (!is_put_back(object, &record)).then(|| Edit::orphan(object, rule, &record))
}

/// Whether another client wrote the recorded reference. That client would only write it again, so it is left to the last check.
fn is_put_back(object: &Meta, record: &ReferenceRecord) -> bool {
    let mut managers = object.managers_of(&record.owner).peekable();
    let is_recorded = !record.uid.is_empty() && !record.is_copied(object);
    is_recorded && managers.peek().is_some() && managers.all(|manager| manager != keys::ORDERLY)
}

/// Carries Orderly's reference and its record over to an object that replaces `old`, and knows of neither.
///
/// It does not judge the reference: the reconciler and the last check do that, as after any other edit.
pub fn carry_over(old: &Meta, new: &Meta, rules: &RuleSet) -> Option<Edit> {
    let stored = OwnershipAnnotations::as_written(old);
    let link = stored.attached(old).filter(|_| old.owner_references.len() == 1)?.owner.clone();
    let is_unaware = new.owner_references.is_empty() && new.annotation(keys::REFERENCE).is_none();
    // `orderly release` sends the same update, once the rule is deleted or in `Report`.
    let is_in_force = rules.get(stored.rule.as_deref()).is_some_and(|rule| rule.acts());
    (is_unaware && is_in_force && left_alone::kept(new).is_none()).then_some(Edit {
        stored,
        link: Some(link),
        unlink: None,
    })
}

/// What `orderly release` removes from the object for this rule, if anything.
pub fn unlink(dependent: &Dependent<'_>, rule: &str) -> Option<Edit> {
    let (object, stored) = (dependent.object, &dependent.stored);
    if let Some(recorded) = &stored.rule {
        // An orphan keeps its record, which is what protects it from every rule.
        let is_orphan = stored.reference.is_some() && stored.attached(object).is_none();
        return (recorded == rule && !is_orphan).then(|| Edit::forget(object));
    }
    let matched = dependent.matches.iter().find(|matched| &*matched.rule.name == rule)?;
    let record = reference_to_named_owner(dependent, &[matched])?;
    Some(Edit { unlink: Some(record.owner.uid), ..Edit::default() })
}
