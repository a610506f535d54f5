//! Whether an owner reference is Orderly's, and whether the reason for which it was set still holds.

use crate::api::{OwnerRef, keys};
use crate::ownership::decide::dependent::{Candidate, Dependent, Doubt, ReferenceRecord, RuleMatch, Sure};
use crate::ownership::decide::left_alone;
use crate::ownership::decide::owners::{Found, OwnerQuery, OwnerState};

pub enum Validity<'a> {
    /// This rule match still names the owner.
    Named(&'a RuleMatch),
    /// The rule that set the reference was deleted. That leaves the reference in force.
    RuleGone,
    /// Why the reference must go.
    Outdated(String),
}

pub fn validity<'a>(dependent: &'a Dependent<'_>, record: &ReferenceRecord) -> Sure<Validity<'a>> {
    if let Some(why) = left_alone::managed_elsewhere(dependent.kind, dependent.object) {
        return Ok(Validity::Outdated(why.to_owned()));
    }
    if let Some(query) = dependent.cluster()
        && let Some(cluster) = dependent.find_if_served(&query)?
    {
        return Ok(Validity::Outdated(format!("clusterctl would not move it with {}", cluster.what)));
    }
    let rule = dependent.stored.rule.as_deref().filter(|rule| !rule.is_empty());
    let is_recorded = |matched: &&RuleMatch| rule == Some(&*matched.rule.name);
    let recorded = dependent.matches.iter().find(is_recorded);
    let may_name = |matched: &&RuleMatch| !is_recorded(matched) && (matched.rule.acts() || rule.is_none());
    let mut mismatch = None;
    for matched in recorded.into_iter().chain(dependent.matches.iter().filter(may_name)) {
        if let Some(index) = matched.rule.requester_index(&record.owner.kind).filter(|_| !record.named) {
            return unless_preceded(dependent, matched, index, &record.owner);
        }
        for Candidate { query, index, .. } in naming(dependent, matched, &record.owner) {
            let has_fields = !query.fields().is_empty();
            if has_fields
                && dependent.find_if_served(query)?.is_none()
                && *dependent.answer(query)? == OwnerState::Mismatch
            {
                mismatch = Some(query);
            } else {
                return unless_preceded(dependent, matched, *index, &record.owner);
            }
        }
    }
    Ok(match (mismatch, rule) {
        (Some(query), _) => Validity::Outdated(format!("there is no {query}")),
        (_, Some(rule)) if !dependent.env.rules.entries().contains_key(rule) => Validity::RuleGone,
        (_, Some(name)) if dependent.env.rules.get(rule).is_none() => {
            return Err(Doubt::Unknown(format!("rule {name} is invalid")));
        }
        (_, None) if dependent.matches.is_empty() => Validity::Outdated("no rule matches it".to_owned()),
        (_, Some(rule)) if recorded.is_none() => Validity::Outdated(format!("rule {rule} no longer matches it")),
        _ => Validity::Outdated("it no longer names that owner".to_owned()),
    })
}

/// The reference is to the rule's owner at `index`. It holds only while no owner before that one exists.
fn unless_preceded<'a>(
    dependent: &Dependent<'_>,
    matched: &'a RuleMatch,
    index: usize,
    owner: &OwnerRef,
) -> Sure<Validity<'a>> {
    let earlier = matched.candidates.iter().filter(|candidate| candidate.index < index);
    // Users come and go, so they move no reference. The last check looks for them.
    for Candidate { query, .. } in earlier.filter(|candidate| !matches!(candidate.query, OwnerQuery::UsedBy(_))) {
        let is_same = |found: &Found| found.object.as_ref().is_some_and(|found| found.reference.uid == owner.uid);
        if let Some(found) =
            dependent.find_if_served(query)?.filter(|found| found.deletion().is_none() && !is_same(found))
        {
            return Ok(Validity::Outdated(format!("it now belongs to {}", found.what)));
        }
    }
    Ok(Validity::Named(matched))
}

/// The rule's owners that could have given this reference. Names are compared, not UIDs.
fn naming<'a>(dependent: &Dependent<'_>, matched: &'a RuleMatch, owner: &OwnerRef) -> Vec<&'a Candidate> {
    let (mapper, owner_kind) = (dependent.env.mapper, owner.group_kind());
    let served = mapper.preferred(&owner_kind).ok();
    let names_it = |candidate: &&Candidate| match &candidate.query {
        OwnerQuery::Named { kind, namespace, name, .. } => {
            let is_referable =
                *namespace == dependent.object.namespace || served.is_none_or(|resource| !resource.namespaced);
            kind.group_kind() == owner_kind && *name == owner.name && is_referable
        }
        OwnerQuery::Declared { spelling, name, .. } => {
            // The short names of a kind that is not served are unknown, so any unknown spelling may mean it.
            let mut meant = mapper.all_spelled(spelling).peekable();
            let may_mean_it = served.is_none() && meant.peek().is_none();
            *name == owner.name && (may_mean_it || meant.any(|resource| resource.kind == owner_kind))
        }
        _ => false,
    };
    let candidates = matched.candidates.iter().filter(|candidate| candidate.may_reference);
    candidates.filter(names_it).collect()
}

/// A plain reference to an owner that one of these rules names. With no annotation left, that may well be Orderly's.
pub fn reference_to_named_owner(dependent: &Dependent<'_>, matches: &[&RuleMatch]) -> Option<ReferenceRecord> {
    let is_named = |owner: &&OwnerRef| {
        // The requester is unknown after the CREATE, so only its kind is compared, unless another client wrote the reference.
        let may_be_ours = dependent.object.managers_of(owner).all(|manager| manager == keys::ORDERLY);
        matches.iter().any(|matched| {
            (may_be_ours && matched.rule.has_requester(&owner.kind)) || !naming(dependent, matched, owner).is_empty()
        })
    };
    dependent.object.owner_references.iter().filter(|owner| owner.is_plain()).find(is_named).map(ReferenceRecord::to)
}

/// The reference that `keep` removes.
pub fn to_withdraw(dependent: &Dependent<'_>) -> Option<ReferenceRecord> {
    dependent.attached().cloned().or_else(|| reference_to_named_owner(dependent, &dependent.acting()))
}
