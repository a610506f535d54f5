//! An object with no owner reference: link it, or run the collector's clock and say when it may be deleted.

use std::time::Duration;

use jiff::Timestamp;

use super::case::{Case, Claim, Pending, Search};
use super::marks::{Edit, Marks, TrackingMark, is_restored};
use super::question::{Answer, Question};
use super::usage;
use super::verdict::{Action, State, Verdict};
use crate::api::meta::Meta;
use crate::decide::{duration, text};

/// How often `Question::Mentioned` is asked again for an object that nothing else uses.
pub const SEARCH_INTERVAL: Duration = Duration::from_mins(10);

/// The collector's clock for an object none of whose owners is present.
struct Clock<'a> {
    claim: &'a Claim,
    mark: TrackingMark,
    /// None means for ever.
    period: Option<Duration>,
    /// Before this, some rule was not watching.
    earliest_start: Option<Timestamp>,
}

impl<'a> Clock<'a> {
    fn new(case: &Case<'_>, claims: &[&'a Claim], lead: &'a Claim, mark: Option<&TrackingMark>) -> Self {
        let recorded = mark
            .and_then(|mark| Some((*claims.iter().find(|claim| claim.fingerprint() == mark.owners)?, mark.clone())));
        let (claim, mut mark) =
            recorded.unwrap_or_else(|| (lead, TrackingMark { owners: lead.fingerprint(), ..TrackingMark::default() }));
        // No clock runs in `Report`.
        mark.absent_since = mark.absent_since.filter(|_| claim.rule.acts());
        let period = if mark.seen {
            Some(claim.rule.owner_gone_for)
        } else if is_restored(case.object) {
            None
        } else {
            // With no owner to say which rule is right, the one with the longest period is.
            claims.iter().try_fold(Duration::ZERO, |longest, claim| Some(longest.max(claim.rule.never_owned_for?)))
        };
        let starts = claims.iter().filter_map(|claim| case.setting.watches?.earliest_start(&claim.rule, period?));
        Self { claim, mark, period, earliest_start: starts.max() }
    }

    fn due(&self) -> Option<Timestamp> {
        let since = self.mark.absent_since?;
        Some(duration::after(self.earliest_start.map_or(since, |start| start.max(since)), self.period?))
    }

    /// The first failed look-up that stops a deletion, in words.
    fn doubt(&self, search: &Search<'_>) -> Option<Verdict> {
        // Once one rule has seen its owner, another rule's kind that the cluster lacks is no reason to wait.
        let is_moot = |claim: &Claim, not_installed: bool| {
            not_installed && self.mark.seen && claim.rule.name != self.claim.rule.name
        };
        let (claim, question, doubt) =
            search.doubts.iter().find(|(claim, _, doubt)| !is_moot(claim, doubt.not_installed))?;
        let why = format!("kept, because {question} could not be looked up: {}", doubt.reason);
        Some(Verdict::new(Some(claim), State::Unknown, why))
    }
}

pub fn track(
    case: &Case<'_>,
    claims: &[&Claim],
    lead: &Claim,
    mark: Option<&TrackingMark>,
    now: Timestamp,
) -> Pending<Verdict> {
    let object = case.object;
    let mut clock = Clock::new(case, claims, lead, mark);
    let is_due = clock.due().is_some_and(|due| due <= now);
    // The guards take longest to read, so they come first and the owners are read last before a deletion.
    let hindrance = if is_due { hindrance(case, &clock.mark)? } else { None };
    let mut search = case.search(claims, is_due || clock.mark.searched)?;
    // No clock may start while a custom resource names the object, or it would run through that use.
    let would_start = clock.mark.absent_since.is_none() && clock.period.is_some() && clock.claim.rule.acts();
    if would_start && search.winner.is_none() {
        search = case.search(claims, true)?;
    }
    if let Some(verdict) = owned(&search, object) {
        return Ok(verdict);
    }
    if let Some((claim, question)) = search.mismatch {
        let why = format!("not judged: there is no {question}, but one with other values exists");
        return Ok(Verdict::new(Some(claim), State::NotJudged, why).writing(mark.map(|_| Edit::forget(object)), object));
    }
    if let Some(verdict) = clock.doubt(&search) {
        // An owner may come and go while it cannot be looked up, so the clock stops. The search
        // of custom resources is no such look-up: it is made only at the start and the end of the period.
        let stops = clock.doubt(&case.search(claims, false)?).is_some();
        return Ok(verdict.writing(stop_clock(object).filter(|_| stops), object));
    }

    let candidates = &clock.claim.candidates;
    let sought = text::some_of(candidates.iter().map(|candidate| &candidate.question), 4, candidates.len());
    let claim = clock.claim;
    let ownerless =
        |fate: &str| Verdict::new(Some(claim), State::Ownerless, format!("no owner (looked for {sought}); {fate}"));
    let Some(period) = clock.period else {
        let fate = if is_restored(object) {
            "kept, because it was restored and its owner may be still to come"
        } else {
            "kept, because none was ever seen and neverOwnedFor is not set"
        };
        return Ok(ownerless(fate).writing(stop_clock(object), object));
    };
    clock.mark.absent_since.get_or_insert(now);
    let due = clock.due();
    let verdict = match hindrance {
        _ if !is_due => {
            let left = duration::format(duration::between(now, due.unwrap_or(now)));
            let fate = if claim.rule.acts() {
                format!("due for deletion in {left}")
            } else {
                format!("kept while the rule is in Report, and would be collected {left} after that")
            };
            let search = if claims.iter().any(|claim| claim.searches()) { &search_note() } else { "" };
            let edit = Edit::track(object, &claim.rule.name, TrackingMark { searched: false, ..clock.mark });
            ownerless(&format!("{fate}{search}")).writing(Some(edit), object)
        }
        Some(why) => ownerless(&format!("its period has passed, but it is kept {why}")),
        None => Verdict { action: Action::Delete, ..ownerless(&format!("none for {}", duration::format(period))) },
    };
    Ok(Verdict { due, ..verdict })
}

/// The stored clock may be for owners that the object no longer names. Nobody watches those, so it must stop too.
fn stop_clock(object: &Meta) -> Option<Edit> {
    let Marks { rule, tracking, .. } = Marks::of(object);
    let running = tracking.filter(|mark| mark.absent_since.is_some())?;
    Some(Edit::track(object, &rule.unwrap_or_default(), TrackingMark { absent_since: None, ..running }))
}

fn search_note() -> String {
    format!(
        " (custom resources are searched every {0} while one names it, which can delay its deletion by {0})",
        duration::format(SEARCH_INTERVAL)
    )
}

fn owned(search: &Search<'_>, object: &Meta) -> Option<Verdict> {
    let winner = search.winner.as_ref()?;
    let edit = search.adoption(object)?;
    let rule = &winner.claim.rule;
    let how = match (&edit.link, rule.acts()) {
        (Some(_), true) => "it has no reference yet".to_owned(),
        (Some(_), false) => "it gets no reference while the rule is in Report".to_owned(),
        (None, false) => "it is not tracked while the rule is in Report".to_owned(),
        (None, true) => {
            let note = if winner.by_search { &search_note() } else { "" };
            format!("tracked, and collected {} after its last owner goes{note}", duration::format(rule.owner_gone_for))
        }
    };
    let why = format!("owned by {}; {how}", winner.found.what);
    Some(Verdict::new(Some(winner.claim), State::Owned, why).writing(Some(edit), object))
}

/// What stops a deletion that is due, whatever the rule says.
fn hindrance(case: &Case<'_>, mark: &TrackingMark) -> Pending<Option<String>> {
    if case.is_draining() {
        return Ok(Some("while its namespace drains".to_owned()));
    }
    let guards = [
        mark.owner.clone().map(Question::Uninstalled),
        usage::can_be_named(case.kind).then(|| Question::UsedBy(case.target())),
        usage::can_run(case.kind).then(|| Question::Running(case.target())),
    ];
    for question in guards.into_iter().flatten() {
        return Ok(Some(match (case.answer(&question)?, &question) {
            (Answer::Absent | Answer::Mismatch, _) => continue,
            (Answer::Present(found), Question::UsedBy(_)) => format!("while {} names it", found.what),
            (Answer::Present(found), Question::Running(_)) => format!("while {} is running", found.what),
            (Answer::Present(found), _) => format!("because {}", found.what),
            (Answer::Unknown(doubt), _) => format!("until {question} can be ruled out: {}", doubt.reason),
        }));
    }
    Ok(None)
}
