//! What becomes of an object that exists: adopt it, keep its reference right, or leave it to the collector.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::dependent::{Decision, Dependent, Edit, Pending, RuleMatch, State, unless_unknown};
use super::owners::query::Poll;
use super::owners::{OwnerQuery, OwnerState};
use super::tracking::track;
use super::{copy, left_alone, orphan, reference};
use crate::api::{Meta, keys};
use crate::util::{duration, text};

/// A new object is not written to for this long, so that its creator's next update does not conflict.
const SETTLING: Duration = Duration::from_secs(5);

/// Before this, the reconciler leaves the object alone. Removing our reference from a kept or a co-owned object cannot wait.
pub fn settles_at(object: &Meta) -> Timestamp {
    let is_urgent = left_alone::kept(object).is_some() || object.owner_references.len() > 1;
    let created = object.creation_timestamp.filter(|_| !is_urgent);
    created.map_or(Timestamp::MIN, |created| duration::after(created, SETTLING))
}

/// How soon a lookup that no watch covers must be repeated.
pub fn poll_interval(dependent: &Dependent<'_>) -> Option<Duration> {
    let intervals = dependent.answers.iter().filter_map(|(query, answer)| match query.cost().poll {
        Poll::Never => None,
        Poll::Always(interval) => Some(interval),
        Poll::WhilePresent(interval) => answer.found().map(|_| interval),
        Poll::WhileSearched(interval) => answer.found()?.searched.as_ref().map(|_| interval),
    });
    let record = dependent.stored.reference.as_ref().filter(|record| record.orphaned.is_some());
    let has_owner = |answered: &_| matches!(answered, (OwnerQuery::Exact { .. }, OwnerState::Present(_)));
    let is_unconfirmed = record.is_some() && dependent.answers.iter().any(has_owner);
    intervals.chain(is_unconfirmed.then_some(orphan::REQUEST_LIMIT)).min()
}

/// One object under all its rules.
pub struct Evaluation {
    pub decision: Decision,
    /// What each rule that only reports or enforces would do by itself. These are never carried out.
    pub previews: Vec<Decision>,
}

/// Take `now` after the lookups, since a clock starts at it. Confirm a `Delete` with fresh lookups.
pub fn evaluate(dependent: &Dependent<'_>, now: Timestamp) -> Pending<Evaluation> {
    let passive = dependent.matches.iter().filter(|matched| !matched.rule.acts());
    // Previews come first, so that the reads behind a deletion are the last ones made.
    let previews = passive.map(|matched| reconcile(dependent, &[matched], now)).collect::<Pending<_>>()?;
    Ok(Evaluation { decision: reconcile(dependent, &dependent.acting(), now)?, previews })
}

impl Evaluation {
    /// The decision and the previews, less any that no rule made.
    fn decisions(&self) -> impl Iterator<Item = &Decision> {
        std::iter::once(&self.decision).chain(&self.previews).filter(|decision| decision.rule.is_some())
    }

    /// The object's state under each rule that matches it. A rule that another one takes precedence over leaves it alone.
    pub fn states(&self, dependent: &Dependent<'_>) -> Box<[(Arc<str>, State)]> {
        let state = |matched: &RuleMatch| {
            let name = &matched.rule.name;
            let own = self.decisions().find(|decision| decision.rule.as_ref().is_some_and(|rule| rule.name == *name));
            (name.clone(), own.map_or(State::LeftAlone, |decision| decision.state))
        };
        dependent.matches.iter().map(state).collect()
    }
}

/// Reconciles the object under `matches`: those of the acting rules, or any others for a preview.
fn reconcile(dependent: &Dependent<'_>, matches: &[&RuleMatch], now: Timestamp) -> Pending<Decision> {
    let (object, stored) = (dependent.object, &dependent.stored);
    let recorded = matches.iter().find(|matched| stored.rule.as_deref() == Some(&*matched.rule.name));
    let first = recorded.or(matches.first()).copied();
    let left_alone = |why: &str| Decision::new(first, State::LeftAlone, format!("left alone: {why}"));

    if let Some(why) = dependent.never_written() {
        return Ok(left_alone(why));
    }
    if let Some(why) = left_alone::kept(object) {
        return Ok(left_alone(why).writing(reference::withdraw(dependent, clock_reset(dependent)), object));
    }
    if let Some(edit) = copy::mark(dependent)? {
        let why = format!("it is a copy of an object with the same owner; to adopt it, remove {}", keys::REFERENCE);
        return Ok(left_alone(&why).writing(Some(edit).filter(|_| first.is_some()), object));
    }
    if let Some(record) = stored.attached(object) {
        return reference::follow(dependent, first, record);
    }
    // A rule in `Report` changes nothing, not even a clock that it no longer needs.
    let is_reporting = dependent.recorded_rule().is_some_and(|rule| !rule.acts());
    let reset = |decision: Decision| decision.writing(clock_reset(dependent).filter(|_| !is_reporting), object);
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
        return Ok(if dependent.recorded_rule().is_some() { reset(decision) } else { decision });
    };
    if let Some(record) = &stored.reference {
        let unknown = |why| Decision::new(Some(first), State::Unknown, why);
        return unless_unknown(reference::repair(dependent, first, record, now), unknown);
    }
    let naming: Vec<&RuleMatch> = matches.iter().copied().filter(|matched| !matched.candidates.is_empty()).collect();
    match naming.first() {
        Some(lead) => track(dependent, &naming, lead, now),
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

/// Drops the tracking record, so that the clock starts from zero if the object is ever tracked again.
fn clock_reset(Dependent { object, stored, .. }: &Dependent<'_>) -> Option<Edit> {
    (stored.tracking.is_some() && stored.reference.is_none()).then(|| Edit::forget(object))
}
