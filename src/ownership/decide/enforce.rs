//! `Warn` and `Deny`: whether a new object has an owner, and how to give it one.

use super::adopt::is_left_alone;
use super::dependent::{Dependent, Pending, RuleMatch};
use super::owner::Owner;
use super::query::{OwnerQuery, OwnerState};
use crate::api::{Mode, keys};
use crate::util::text;

#[derive(Debug, Default, PartialEq)]
pub struct Enforcement {
    pub warnings: Vec<String>,
    pub denials: Vec<String>,
}

enum Violation {
    Ownerless(String),
    Unknown(String),
}

pub fn enforce(dependent: &Dependent<'_>) -> Pending<Enforcement> {
    let mut result = Enforcement::default();
    if is_left_alone(dependent) {
        return Ok(result);
    }
    let subject = text::printable(&format!("{}/{}", dependent.kind.kind, dependent.object.name));
    for rule_match in
        dependent.matches.iter().filter(|rule_match| rule_match.rule.enforces() && !is_exempt(dependent, rule_match))
    {
        let rule = &rule_match.rule;
        let (denies, words) = match violation(dependent, rule_match)? {
            None => continue,
            Some(Violation::Ownerless(why)) => (
                rule.mode == Mode::Deny,
                format!("has no owner: {why}, or annotate it {}=true to keep it on purpose", keys::KEEP),
            ),
            Some(Violation::Unknown(why)) => (rule.fails_closed(), format!("may have no owner: {why}")),
        };
        let message = format!("OwnershipRule {}: {subject} {words}", rule.name);
        if denies { &mut result.denials } else { &mut result.warnings }.push(message);
    }
    Ok(result)
}

fn is_exempt(dependent: &Dependent<'_>, rule_match: &RuleMatch) -> bool {
    let exempt = &rule_match.rule.exempt;
    dependent.env.requester.is_some_and(|user| {
        exempt.users.contains(&user.username) || user.groups.iter().any(|group| exempt.groups.contains(group))
    })
}

fn violation(dependent: &Dependent<'_>, rule_match: &RuleMatch) -> Pending<Option<Violation>> {
    // No rule adopts an object that has references, so only those can count.
    if !dependent.object.owner_references.is_empty() {
        return check_references(dependent);
    }
    let owners = &rule_match.rule.owners;
    let mut fixes: Vec<String> = rule_match
        .candidates
        .iter()
        .map(|candidate| format!("looked for {} (create it first)", candidate.query))
        .collect();
    fixes.extend(owners.iter().filter_map(|owner| missing_precondition(owner, rule_match)));
    if owners.is_empty() {
        fixes.push("set an owner reference".to_owned());
    }
    let search = dependent.search(&[rule_match], false)?;
    if search.winner.is_some() || fixes.is_empty() {
        return Ok(None);
    }
    let mut failures = search.failures.iter();
    if failures.clone().any(|(_, query, _)| matches!(query, OwnerQuery::External { .. })) {
        return Ok(None);
    }
    Ok(Some(match failures.next() {
        Some((_, query, failure)) => Violation::Unknown(format!("{query} could not be looked up: {}", failure.reason)),
        None => Violation::Ownerless(fixes.join(", or ")),
    }))
}

/// Owners with no template to fill: that one is not named is exactly what enforcing it is for.
fn missing_precondition(owner: &Owner, rule_match: &RuleMatch) -> Option<String> {
    let lacks = |family: &str| !rule_match.candidates.iter().any(|candidate| candidate.query.family() == family);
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

fn check_references(dependent: &Dependent<'_>) -> Pending<Option<Violation>> {
    let mut worst = None;
    for owner in dependent.object.owner_references.iter().take(MAX_REFERENCES_CHECKED) {
        let query = OwnerQuery::Exact { owner: owner.clone(), namespace: dependent.object.namespace.clone() };
        match dependent.answer(&query)? {
            OwnerState::Present(_) => return Ok(None),
            OwnerState::Unknown(failure) => {
                worst = Some(Violation::Unknown(format!("{query} could not be looked up: {}", failure.reason)));
            }
            OwnerState::Absent | OwnerState::Mismatch => {
                worst.get_or_insert(Violation::Ownerless(format!(
                    "it refers to {query}, which does not exist there (a reference cannot point into another namespace; correct or remove it)"
                )));
            }
        }
    }
    Ok(worst)
}
