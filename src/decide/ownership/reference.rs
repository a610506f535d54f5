//! Whether an owner reference is Orderly's, and whether the reason for which it was set still holds.

use super::case::{Candidate, Case, Claim, Pending};
use super::left_alone;
use super::marks::{Edit, Marks, ReferenceMark};
use super::question::{Answer, Found, Question};
use crate::api::keys;
use crate::api::meta::OwnerRef;

pub enum Validity<'a> {
    /// This claim still names the owner.
    Named(&'a Claim),
    /// The rule that set the reference was deleted. That leaves the reference in force.
    RuleGone,
    /// Why the reference must go.
    Outdated(String),
    /// Why it cannot be told yet.
    Unknown(String),
}

pub fn validity<'a>(case: &'a Case<'_>, marks: &Marks, mark: &ReferenceMark) -> Pending<Validity<'a>> {
    if let Some(why) = left_alone::managed_elsewhere(case.kind, case.object) {
        return Ok(Validity::Outdated(why.to_owned()));
    }
    let rule = marks.rule.as_deref().filter(|rule| !rule.is_empty());
    let is_marked = |claim: &&Claim| rule == Some(&*claim.rule.name);
    let marked = case.claims.iter().find(is_marked);
    let others = case.claims.iter().filter(|claim| !is_marked(claim) && (claim.rule.acts() || rule.is_none()));
    let mut mismatch = None;
    for claim in marked.into_iter().chain(others) {
        if let Some(index) = claim.rule.requester_index(&mark.owner.kind).filter(|_| !mark.named) {
            return unless_preceded(case, claim, index, &mark.owner);
        }
        for Candidate { question, index, .. } in naming(case, claim, &mark.owner) {
            let has_fields = matches!(question, Question::Named { fields, .. } if !fields.is_empty());
            match has_fields.then(|| case.answer(question)).transpose()? {
                Some(Answer::Mismatch) => mismatch = Some(question),
                Some(Answer::Unknown(doubt)) if !doubt.not_installed => {
                    return Ok(Validity::Unknown(format!("{question} could not be looked up: {}", doubt.reason)));
                }
                _ => return unless_preceded(case, claim, *index, &mark.owner),
            }
        }
    }
    Ok(match (mismatch, rule) {
        (Some(question), _) => Validity::Outdated(format!("there is no {question}")),
        (_, Some(rule)) if !case.setting.rules.entries().contains_key(rule) => Validity::RuleGone,
        (_, Some(name)) if case.setting.rules.get(rule).is_none() => {
            Validity::Unknown(format!("rule {name} is invalid"))
        }
        (_, None) if case.claims.is_empty() => Validity::Outdated("no rule matches it".to_owned()),
        (_, Some(rule)) if marked.is_none() => Validity::Outdated(format!("rule {rule} no longer matches it")),
        _ => Validity::Outdated("it no longer names that owner".to_owned()),
    })
}

/// The reference is to the rule's owner at `index`. It holds only while no owner before that one exists.
fn unless_preceded<'a>(case: &Case<'_>, claim: &'a Claim, index: usize, owner: &OwnerRef) -> Pending<Validity<'a>> {
    let earlier = claim.candidates.iter().filter(|candidate| candidate.index < index);
    // Users come and go, so they move no reference. The last check looks for them.
    for Candidate { question, .. } in earlier.filter(|candidate| !matches!(candidate.question, Question::UsedBy(_))) {
        let is_same = |found: &Found| found.object.as_ref().is_some_and(|found| found.reference.uid == owner.uid);
        match case.answer(question)? {
            Answer::Present(found) if found.deletion().is_none() && !is_same(found) => {
                return Ok(Validity::Outdated(format!("it now belongs to {}", found.what)));
            }
            Answer::Unknown(doubt) if !doubt.not_installed => {
                return Ok(Validity::Unknown(format!("{question} could not be looked up: {}", doubt.reason)));
            }
            _ => {}
        }
    }
    Ok(Validity::Named(claim))
}

/// The claim's owners that could have given this reference. Names are compared, not UIDs.
fn naming<'a>(case: &Case<'_>, claim: &'a Claim, owner: &OwnerRef) -> Vec<&'a Candidate> {
    let (catalog, owner_kind) = (case.setting.catalog, owner.group_kind());
    let served = catalog.preferred(&owner_kind).ok();
    let names_it = |candidate: &&Candidate| match &candidate.question {
        Question::Named { kind, namespace, name, .. } => {
            let is_in_reach = *namespace == case.object.namespace || served.is_none_or(|resource| !resource.namespaced);
            kind.group_kind() == owner_kind && *name == owner.name && is_in_reach
        }
        Question::Declared { spelling, name, .. } => {
            // The short names of a kind that is not served are unknown, so any unknown spelling may mean it.
            let mut meant = catalog.all_spelled(spelling).peekable();
            let may_mean_it = served.is_none() && meant.peek().is_none();
            *name == owner.name && (may_mean_it || meant.any(|resource| resource.kind == owner_kind))
        }
        _ => false,
    };
    let candidates = claim.candidates.iter().filter(|candidate| candidate.may_reference);
    candidates.filter(names_it).collect()
}

/// A plain reference to an owner that one of these claims names. With no mark left, that may well be Orderly's.
fn lookalike(case: &Case<'_>, claims: &[&Claim]) -> Option<ReferenceMark> {
    let is_named = |owner: &&OwnerRef| {
        // A requester cannot be named again, so its kind must do. That is too little if another client wrote the reference.
        let may_be_ours = case.object.managers_of(owner).all(|manager| manager == keys::ORDERLY);
        claims.iter().any(|claim| {
            (may_be_ours && claim.rule.has_requester(&owner.kind)) || !naming(case, claim, owner).is_empty()
        })
    };
    case.object.owner_references.iter().filter(|owner| owner.is_plain()).find(is_named).map(ReferenceMark::to)
}

/// The reference that `keep` removes.
pub fn to_withdraw(case: &Case<'_>, marks: &Marks) -> Option<ReferenceMark> {
    marks.attached(case.object).cloned().or_else(|| lookalike(case, &case.acting()))
}

/// What `orderly release` removes from the object for this rule, if anything.
pub fn release(case: &Case<'_>, rule: &str) -> Option<Edit> {
    let (object, marks) = (case.object, Marks::of(case.object));
    if let Some(marked) = &marks.rule {
        // An orphan keeps its mark, which is what protects it from every rule.
        let is_orphan = marks.reference.is_some() && marks.attached(object).is_none();
        return (marked == rule && !is_orphan).then(|| Edit::forget(object));
    }
    let mark = lookalike(case, &[case.claims.iter().find(|claim| &*claim.rule.name == rule)?])?;
    Some(Edit { unlink: Some(mark.owner.uid), ..Edit::default() })
}
