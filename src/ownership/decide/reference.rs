//! Whether an owner reference is Orderly's, and whether the reason for which it was set still holds.

use super::{
    Candidate, Dependent, Edit, Found, OwnerQuery, OwnerState, OwnershipAnnotations, Pending, ReferenceRecord,
    RuleMatch, RuleSet, left_alone,
};
use crate::api::{Meta, OwnerRef, keys};

pub enum Validity<'a> {
    /// This rule match still names the owner.
    Named(&'a RuleMatch),
    /// The rule that set the reference was deleted. That leaves the reference in force.
    RuleGone,
    /// Why the reference must go.
    Outdated(String),
    /// Why the reference cannot be checked yet.
    Unknown(String),
}

pub fn validity<'a>(
    dependent: &'a Dependent<'_>,
    stored: &OwnershipAnnotations,
    record: &ReferenceRecord,
) -> Pending<Validity<'a>> {
    if let Some(why) = left_alone::managed_elsewhere(dependent.kind, dependent.object) {
        return Ok(Validity::Outdated(why.to_owned()));
    }
    if let Some(query) = dependent.cluster() {
        match dependent.answer(&query)? {
            OwnerState::Present(found) => {
                return Ok(Validity::Outdated(format!("clusterctl would not move it with {}", found.what)));
            }
            OwnerState::Unknown(failure) if !failure.not_installed => {
                return Ok(Validity::Unknown(query.failed(failure)));
            }
            _ => {}
        }
    }
    let rule = stored.rule.as_deref().filter(|rule| !rule.is_empty());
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
            match has_fields.then(|| dependent.answer(query)).transpose()? {
                Some(OwnerState::Mismatch) => mismatch = Some(query),
                Some(OwnerState::Unknown(failure)) if !failure.not_installed => {
                    return Ok(Validity::Unknown(query.failed(failure)));
                }
                _ => return unless_preceded(dependent, matched, *index, &record.owner),
            }
        }
    }
    Ok(match (mismatch, rule) {
        (Some(query), _) => Validity::Outdated(format!("there is no {query}")),
        (_, Some(rule)) if !dependent.env.rules.entries().contains_key(rule) => Validity::RuleGone,
        (_, Some(name)) if dependent.env.rules.get(rule).is_none() => {
            Validity::Unknown(format!("rule {name} is invalid"))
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
) -> Pending<Validity<'a>> {
    let earlier = matched.candidates.iter().filter(|candidate| candidate.index < index);
    // Users come and go, so they move no reference. The last check looks for them.
    for Candidate { query, .. } in earlier.filter(|candidate| !matches!(candidate.query, OwnerQuery::UsedBy(_))) {
        let is_same = |found: &Found| found.object.as_ref().is_some_and(|found| found.reference.uid == owner.uid);
        match dependent.answer(query)? {
            OwnerState::Present(found) if found.deletion().is_none() && !is_same(found) => {
                return Ok(Validity::Outdated(format!("it now belongs to {}", found.what)));
            }
            OwnerState::Unknown(failure) if !failure.not_installed => {
                return Ok(Validity::Unknown(query.failed(failure)));
            }
            _ => {}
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
fn reference_to_named_owner(dependent: &Dependent<'_>, matches: &[&RuleMatch]) -> Option<ReferenceRecord> {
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
pub fn to_withdraw(dependent: &Dependent<'_>, stored: &OwnershipAnnotations) -> Option<ReferenceRecord> {
    stored.attached(dependent.object).cloned().or_else(|| reference_to_named_owner(dependent, &dependent.acting()))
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
pub fn release(dependent: &Dependent<'_>, rule: &str) -> Option<Edit> {
    let (object, stored) = (dependent.object, OwnershipAnnotations::of(dependent.object));
    if let Some(recorded) = &stored.rule {
        // An orphan keeps its record, which is what protects it from every rule.
        let is_orphan = stored.reference.is_some() && stored.attached(object).is_none();
        return (recorded == rule && !is_orphan).then(|| Edit::forget(object));
    }
    let matched = dependent.matches.iter().find(|matched| &*matched.rule.name == rule)?;
    let record = reference_to_named_owner(dependent, &[matched])?;
    Some(Edit { unlink: Some(record.owner.uid), ..Edit::default() })
}
