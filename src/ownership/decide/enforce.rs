//! `Warn` and `Deny`: whether a new object has an owner, and how to give it one.

use super::dependent::{Dependent, Pending, RuleMatch};
use super::owners::{OwnerQuery, OwnerState};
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
    if dependent.is_left_alone() {
        return Ok(result);
    }
    let subject = text::printable(&format!("{}/{}", dependent.kind.kind, dependent.object.name));
    for matched in dependent.matches.iter().filter(|matched| matched.rule.enforces() && !is_exempt(dependent, matched))
    {
        let rule = &matched.rule;
        let (denies, words) = match violation(dependent, matched)? {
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

fn is_exempt(dependent: &Dependent<'_>, matched: &RuleMatch) -> bool {
    let exempt = &matched.rule.exempt;
    dependent.env.requester.is_some_and(|user| {
        exempt.users.contains(&user.username) || user.groups.iter().any(|group| exempt.groups.contains(group))
    })
}

fn violation(dependent: &Dependent<'_>, matched: &RuleMatch) -> Pending<Option<Violation>> {
    // No rule adopts an object that has references, so only those can count.
    if !dependent.object.owner_references.is_empty() {
        return check_references(dependent);
    }
    let owners = &matched.rule.owners;
    let mut fixes: Vec<String> =
        matched.queries().map(|query| format!("looked for {query} (create it first)")).collect();
    let unnamed = (0..owners.len()).filter(|index| matched.candidates.iter().all(|named| named.index != *index));
    fixes.extend(unnamed.filter_map(|index| owners[index].how_to_name()));
    if owners.is_empty() {
        fixes.push("set an owner reference".to_owned());
    }
    let search = dependent.search(&[matched], false)?;
    let is_unasked = search.failures.iter().any(|(_, query, _)| query.cost().is_external);
    if search.winner.is_some() || fixes.is_empty() || is_unasked {
        return Ok(None);
    }
    Ok(Some(match search.failures.first() {
        Some((_, query, failure)) => Violation::Unknown(failure.of(query)),
        None => Violation::Ownerless(fixes.join(", or ")),
    }))
}

/// More than this many references would let one request cause as many reads.
const MAX_REFERENCES_CHECKED: usize = 8;

fn check_references(dependent: &Dependent<'_>) -> Pending<Option<Violation>> {
    let mut worst = None;
    for owner in dependent.object.owner_references.iter().take(MAX_REFERENCES_CHECKED) {
        let query = OwnerQuery::exact(owner, &dependent.object.namespace);
        match dependent.answer(&query)? {
            OwnerState::Present(_) => return Ok(None),
            OwnerState::Unknown(failure) => worst = Some(Violation::Unknown(failure.of(&query))),
            OwnerState::Absent | OwnerState::Mismatch => {
                worst.get_or_insert(Violation::Ownerless(format!(
                    "it refers to {query}, which does not exist there (a reference cannot point into another namespace; correct or remove it)"
                )));
            }
        }
    }
    Ok(worst)
}
