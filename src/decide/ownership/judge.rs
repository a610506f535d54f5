//! What becomes of an object that exists: adopt it, repair it, start its clock, or delete it.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;

use super::case::{Case, Claim, Pending, Search};
use super::marks::{Edit, Marks, TrackingMark, is_restored};
use super::question::{Answer, Question, Target};
use super::rule::Rule;
use super::{left_alone, usage};
use crate::api::meta::{Meta, OwnerRef};
use crate::decide::{duration, text};

/// A new object is not written to for this long, so that its creator's next update does not conflict.
const SETTLING: Duration = Duration::from_secs(5);

/// How often custom resources are searched for an object that only they name.
const SEARCH_INTERVAL: Duration = Duration::from_mins(10);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum State {
    Ownerless,
    Unknown,
    Owned,
    LeftAlone,
    NotJudged,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    Nothing,
    Write(Box<Edit>),
    Delete,
}

#[derive(Clone, Debug)]
pub struct Verdict {
    pub rule: Option<Arc<Rule>>,
    pub state: State,
    /// For people: who owns it, and when it will go or why not.
    pub why: String,
    pub action: Action,
    /// When the collector may delete it.
    pub due: Option<Timestamp>,
}

impl Verdict {
    fn new(claim: Option<&Claim>, state: State, why: impl Into<String>) -> Self {
        Self { rule: claim.map(|claim| claim.rule.clone()), state, why: why.into(), action: Action::Nothing, due: None }
    }

    fn writing(self, edit: Option<Edit>, object: &Meta) -> Self {
        let change = edit.filter(|edit| !edit.patch(object).0.is_empty());
        Self { action: change.map_or(Action::Nothing, |edit| Action::Write(Box::new(edit))), ..self }
    }
}

/// Before this, the reconciler leaves the object alone. Taking our reference off a kept object cannot wait.
pub fn settles_at(object: &Meta) -> Timestamp {
    let is_urgent = left_alone::kept(object).is_some();
    object
        .creation_timestamp
        .filter(|_| !is_urgent)
        .map_or(Timestamp::MIN, |created| duration::after(created, SETTLING))
}

/// How soon an answer that no watch covers must be asked for again.
pub fn poll_interval(case: &Case<'_>) -> Option<Duration> {
    let intervals = case.answers.iter().filter_map(|answered| match answered {
        (Question::External { service, .. }, _) => Some(service.interval),
        (_, Answer::Present(found)) if found.by_search => Some(SEARCH_INTERVAL),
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
        return Ok(left_alone(why).writing(withdrawal(object, &marks), object));
    }
    if let Some(owner) = object.owner_references.first() {
        let ours = marks.attached(object);
        let how = if ours.is_some() {
            "Kubernetes deletes it when its owner goes"
        } else {
            "Orderly did not set that reference"
        };
        let verdict = Verdict::new(
            first,
            State::Owned,
            format!("owned by {}; {how}", text::printable(&ours.unwrap_or(owner).to_string())),
        );
        let binding =
            ours.filter(|_| first.is_some()).map(|owner| Edit::mark_reference(object, marks.rule.as_deref(), owner));
        return Ok(verdict.writing(binding.or_else(|| clock_reset(object, &marks).filter(|_| first.is_some())), object));
    }
    if let Some(why) = left_alone::managed_elsewhere(case.kind, object) {
        return Ok(left_alone(why));
    }
    let Some(first) = first else { return Ok(Verdict::new(None, State::NotJudged, "no rule applies")) };
    if let Some(mark) = &marks.reference {
        return repair(case, first, &mark.owner);
    }
    let naming: Vec<&Claim> = claims.iter().copied().filter(|claim| !claim.candidates.is_empty()).collect();
    match naming.first() {
        Some(lead) => track(case, &naming, lead, marks.tracking.as_ref(), now),
        None if first.rule.owners.is_empty() => {
            Ok(Verdict::new(Some(first), State::Ownerless, "has no owner; the rule only enforces"))
        }
        None => {
            Ok(Verdict::new(Some(first), State::NotJudged, "not judged: none of the rule's owners can be named for it"))
        }
    }
}

/// For a kept object: no reference and no clock. The mark of the reference stays, so it never moves to a namesake.
fn withdrawal(object: &Meta, marks: &Marks) -> Option<Edit> {
    match marks.attached(object) {
        Some(owner) => {
            Some(Edit { unlink: Some(owner.uid.clone()), ..Edit::mark_reference(object, marks.rule.as_deref(), owner) })
        }
        None => clock_reset(object, marks),
    }
}

/// An object that has left the collector's care starts afresh if it ever comes back.
fn clock_reset(object: &Meta, marks: &Marks) -> Option<Edit> {
    (marks.tracking.is_some() && marks.reference.is_none()).then(|| Edit::forget(object))
}

/// The object once had our reference. A PUT may have dropped it, or `--cascade=orphan`.
fn repair(case: &Case<'_>, claim: &Claim, owner: &OwnerRef) -> Pending<Verdict> {
    let object = case.object;
    let named = text::printable(&owner.to_string());
    let kept = |why: String| {
        Verdict::new(Some(claim), State::Ownerless, format!("{why}; it is kept, and is never given to another owner"))
    };
    if owner.uid.is_empty() || !text::is_object_name(&owner.name) {
        return Ok(kept("it once had a reference whose record cannot be read".to_owned()));
    }
    Ok(match case.answer(&Question::Exact { owner: owner.clone(), namespace: object.namespace.clone() })? {
        Answer::Present(found) => match found.object.as_ref().filter(|found| !found.deleting) {
            Some(found) => {
                Verdict::new(Some(claim), State::Owned, format!("owned by {named}, and has lost its reference"))
                    .writing(Some(Edit::link(object, &claim.rule.name, &found.reference)), object)
            }
            None => kept(format!("it was orphaned by {named}")),
        },
        Answer::Absent => kept(format!("it outlived {named} with its reference removed")),
        Answer::Unknown(doubt) => {
            Verdict::new(Some(claim), State::Unknown, format!("{named} could not be looked up: {}", doubt.reason))
        }
    })
}

/// The collector's clock for an object none of whose owners is present.
struct Clock<'a> {
    claim: &'a Claim,
    mark: TrackingMark,
    /// None means for ever.
    period: Option<Duration>,
}

impl<'a> Clock<'a> {
    fn new(object: &Meta, claims: &[&'a Claim], lead: &'a Claim, mark: Option<&TrackingMark>) -> Self {
        let recorded = mark
            .and_then(|mark| Some((*claims.iter().find(|claim| claim.fingerprint() == mark.owners)?, mark.clone())));
        let (claim, mark) =
            recorded.unwrap_or_else(|| (lead, TrackingMark { owners: lead.fingerprint(), ..TrackingMark::default() }));
        let period = if mark.seen {
            Some(claim.rule.owner_gone_for)
        } else if is_restored(object) {
            None
        } else {
            // With no owner to say which rule is right, the most patient one is.
            claims.iter().try_fold(Duration::ZERO, |longest, claim| Some(longest.max(claim.rule.never_owned_for?)))
        };
        Self { claim, mark, period }
    }

    fn due(&self) -> Option<Timestamp> {
        Some(duration::after(self.mark.absent_since?, self.period?))
    }
}

fn track(
    case: &Case<'_>,
    claims: &[&Claim],
    lead: &Claim,
    mark: Option<&TrackingMark>,
    now: Timestamp,
) -> Pending<Verdict> {
    let object = case.object;
    let clock = Clock::new(object, claims, lead, mark);
    let is_due = clock.due().is_some_and(|due| due <= now);
    // The guards take longest to read, so they come first and the owners are read last before a deletion.
    let hindrance = if is_due { hindrance(case)? } else { None };
    let search = case.search(claims, is_due || clock.mark.searched)?;
    if let Some(verdict) = owned(&search, object) {
        return Ok(verdict);
    }
    // Once one rule has seen its owner, another's kind that the cluster lacks is no reason to wait.
    let is_moot = |claim: &Claim, not_installed: bool| {
        not_installed && clock.mark.seen && claim.rule.name != clock.claim.rule.name
    };
    if let Some((claim, question, doubt)) =
        search.doubts.iter().find(|(claim, _, doubt)| !is_moot(claim, doubt.not_installed))
    {
        return Ok(Verdict::new(
            Some(claim),
            State::Unknown,
            format!("kept, because {question} could not be looked up: {}", doubt.reason),
        ));
    }

    let sought = text::some_of(
        clock.claim.candidates.iter().map(|candidate| &candidate.question),
        4,
        clock.claim.candidates.len(),
    );
    let ownerless = |fate: &str| {
        Verdict::new(Some(clock.claim), State::Ownerless, format!("no owner (looked for {sought}); {fate}"))
    };
    let Some(period) = clock.period else {
        return Ok(ownerless(if is_restored(object) {
            "kept, because it was restored and its owner may be still to come"
        } else {
            "kept, because none was ever seen and neverOwnedFor is not set"
        }));
    };
    if !is_due {
        let since = clock.mark.absent_since.unwrap_or(now);
        let due = duration::after(since, period);
        let edit = Edit::track(
            object,
            &clock.claim.rule.name,
            TrackingMark { absent_since: Some(since), searched: false, ..clock.mark.clone() },
        );
        let verdict = ownerless(&format!("due for deletion in {}", duration::format(duration::between(now, due))));
        return Ok(Verdict { due: Some(due), ..verdict.writing(Some(edit), object) });
    }
    let verdict = match hindrance {
        Some(why) => ownerless(&format!("due for deletion, but kept {why}")),
        None => Verdict { action: Action::Delete, ..ownerless(&format!("none for {}", duration::format(period))) },
    };
    Ok(Verdict { due: clock.due(), ..verdict })
}

fn owned(search: &Search<'_>, object: &Meta) -> Option<Verdict> {
    let winner = search.winner.as_ref()?;
    let edit = search.adoption(object)?;
    let how = if edit.link.is_some() {
        "it has no reference yet".to_owned()
    } else {
        format!(
            "tracked, and collected {} after its last owner goes",
            duration::format(winner.claim.rule.owner_gone_for)
        )
    };
    Some(
        Verdict::new(Some(winner.claim), State::Owned, format!("owned by {}; {how}", winner.found.what))
            .writing(Some(edit), object),
    )
}

/// What stops a deletion that is due, whatever the rule says.
fn hindrance(case: &Case<'_>) -> Pending<Option<String>> {
    if case.is_draining() {
        return Ok(Some("while its namespace drains".to_owned()));
    }
    let target =
        Target { kind: case.kind.clone(), namespace: case.object.namespace.clone(), name: case.object.name.clone() };
    let (question, verb) = if usage::can_be_named(case.kind) {
        (Question::Mounted(target), "names it")
    } else if usage::can_run(case.kind) {
        (Question::Running(target), "is running")
    } else {
        return Ok(None);
    };
    Ok(match case.answer(&question)? {
        Answer::Absent => None,
        Answer::Present(found) => Some(format!("while {} {verb}", found.what)),
        Answer::Unknown(doubt) => Some(format!("until {question} can be ruled out: {}", doubt.reason)),
    })
}
