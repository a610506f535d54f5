//! `Warn` and `Deny`: whether a new object has an owner, and how to give it one.

use super::adopt::is_left_alone;
use super::case::{Case, Claim, Pending};
use super::owner::Owner;
use super::question::{Answer, Question};
use crate::api::keys;
use crate::api::rule::Mode;
use crate::decide::text;

#[derive(Debug, Default, PartialEq)]
pub struct Enforcement {
    pub warnings: Vec<String>,
    pub denials: Vec<String>,
}

enum Shortfall {
    Ownerless(String),
    Unknown(String),
}

pub fn enforce(case: &Case<'_>) -> Pending<Enforcement> {
    let mut result = Enforcement::default();
    if is_left_alone(case) {
        return Ok(result);
    }
    let subject = text::printable(&format!("{}/{}", case.kind.kind, case.object.name));
    for claim in case.claims.iter().filter(|claim| claim.rule.enforces() && !is_exempt(case, claim)) {
        let rule = &claim.rule;
        let (denies, words) = match shortfall(case, claim)? {
            None => continue,
            Some(Shortfall::Ownerless(why)) => (
                rule.mode == Mode::Deny,
                format!("has no owner: {why}, or annotate it {}=true to keep it on purpose", keys::KEEP),
            ),
            Some(Shortfall::Unknown(why)) => (rule.fails_closed(), format!("may have no owner: {why}")),
        };
        let message = format!("OwnershipRule {}: {subject} {words}", rule.name);
        if denies { &mut result.denials } else { &mut result.warnings }.push(message);
    }
    Ok(result)
}

fn is_exempt(case: &Case<'_>, claim: &Claim) -> bool {
    let exempt = &claim.rule.exempt;
    case.setting.requester.is_some_and(|user| {
        exempt.users.contains(&user.username) || user.groups.iter().any(|group| exempt.groups.contains(group))
    })
}

fn shortfall(case: &Case<'_>, claim: &Claim) -> Pending<Option<Shortfall>> {
    // No rule adopts an object that has references, so only those can count.
    if !case.object.owner_references.is_empty() {
        return check_references(case);
    }
    let owners = &claim.rule.owners;
    let mut fixes: Vec<String> = claim
        .candidates
        .iter()
        .map(|candidate| format!("looked for {} (create it first)", candidate.question))
        .collect();
    fixes.extend(owners.iter().filter_map(|owner| missing_precondition(owner, claim)));
    if owners.is_empty() {
        fixes.push("set an owner reference".to_owned());
    }
    let search = case.search(&[claim], false)?;
    if search.winner.is_some() || fixes.is_empty() {
        return Ok(None);
    }
    let mut doubts = search.doubts.iter();
    if doubts.clone().any(|(_, question, _)| matches!(question, Question::External { .. })) {
        return Ok(None);
    }
    Ok(Some(match doubts.next() {
        Some((_, question, doubt)) => {
            Shortfall::Unknown(format!("{question} could not be looked up: {}", doubt.reason))
        }
        None => Shortfall::Ownerless(fixes.join(", or ")),
    }))
}

/// Owners with no template to fill: that one is not named is exactly what enforcing it is for.
fn missing_precondition(owner: &Owner, claim: &Claim) -> Option<String> {
    let lacks = |family: &str| !claim.candidates.iter().any(|candidate| candidate.question.family() == family);
    match owner {
        Owner::Declared if lacks("declared") => {
            Some(format!("annotate it {}=TYPE/NAME, such as deployment/web", keys::OWNER))
        }
        Owner::Requester { kind } if lacks("requester") => {
            Some(format!("create it from a {kind} of its own namespace"))
        }
        _ => None,
    }
}

/// More than this many references would let one request cause as many reads.
const MAX_REFERENCES_CHECKED: usize = 8;

fn check_references(case: &Case<'_>) -> Pending<Option<Shortfall>> {
    let mut worst = None;
    for owner in case.object.owner_references.iter().take(MAX_REFERENCES_CHECKED) {
        let question = Question::Exact { owner: owner.clone(), namespace: case.object.namespace.clone() };
        match case.answer(&question)? {
            Answer::Present(_) => return Ok(None),
            Answer::Unknown(doubt) => {
                worst = Some(Shortfall::Unknown(format!("{question} could not be looked up: {}", doubt.reason)));
            }
            Answer::Absent | Answer::Mismatch => {
                worst.get_or_insert(Shortfall::Ownerless(format!(
                    "it refers to {question}, which does not exist there (a reference cannot point into another namespace; correct or remove it)"
                )));
            }
        }
    }
    Ok(worst)
}
