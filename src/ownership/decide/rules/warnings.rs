//! What a valid rule may do that its author probably did not mean.

use super::{Matcher, Pattern};
use crate::api::{Collect, Operator, TypeRef};
use crate::ownership::decide::owners::{Captures, Owner};

/// A pattern that matches all of these narrows nothing in practice.
const UNRELATED_NAMES: [&str; 3] = ["db", "web-tls", "x7-registry-credentials-2"];

const CONTAINERS: [(&str, &str); 3] = [("", "Namespace"), ("", "PersistentVolumeClaim"), ("", "PersistentVolume")];

pub fn of(matcher: &Matcher, owners: &[Owner], collect: &Collect) -> Vec<String> {
    let mut warnings = Vec::new();
    if owners.is_empty() {
        return warnings;
    }
    if !narrows(matcher) {
        let kinds: Vec<&str> = matcher.kinds.iter().map(|kind| kind.kind.as_str()).collect();
        let place = if matcher.namespace_selector.is_empty() { "the cluster" } else { "the selected namespaces" };
        warnings.push(format!(
            "spec.match: the rule matches every {} in {place}; narrow it by name, labels or annotations",
            kinds.join(" and every ")
        ));
    }
    if owners.iter().all(is_always_reference) {
        if collect.owner_gone_for.is_some() {
            let warning = "spec.collect.ownerGoneFor: has no effect on an object with an owner reference, which goes 10 seconds \
                 after its owner. All of this rule's owners are references; for a grace period, set track: true on an object owner";
            warnings.push(warning.to_owned());
        }
        if collect.max_per_hour.is_some() {
            let warning = "spec.collect.maxPerHour: has no effect on what is deleted by owner reference. \
                 All of this rule's owners are references; to limit those deletions, set track: true on an object owner";
            warnings.push(warning.to_owned());
        }
    }
    let mut kinds = matcher.kinds.iter().filter(|_| collect.save_for.is_some());
    if let Some(kind) = kinds.find(|kind| kind.group_kind().is_any(&CONTAINERS)) {
        warnings.push(format!("spec.collect.saveFor: saves the {} object, but not what is in it", kind.kind));
    }
    if collect.never_owned_for.is_some() && owners.iter().all(|owner| matches!(owner, Owner::Requester { .. })) {
        let why = "a requester is known only while an object is created";
        warnings.push(format!("spec.collect.neverOwnedFor: has no effect, because {why}"));
    }
    warnings
}

/// Orderly stops watching a kind that no rule names, and so cannot take back the references on it.
pub fn of_edit(name: &str, old: &Matcher, old_owners: &[Owner], new: &Matcher) -> Option<String> {
    let is_kept = |kind: &&TypeRef| new.kinds.iter().any(|other| other.group_kind() == kind.group_kind());
    let dropped =
        old.kinds.iter().find(|kind| !is_kept(kind)).filter(|_| old_owners.iter().any(Owner::may_reference))?;
    Some(format!(
        "spec.match.kinds: references that the rule set on a {} stay in force until the last check removes each. \
         To remove them now, set mode: Report and run: orderly release --rule {name}",
        dropped.kind
    ))
}

/// A selector that only excludes does not count.
fn narrows(matcher: &Matcher) -> bool {
    let selector = &matcher.object_selector;
    let is_narrow = |pattern: &Pattern| UNRELATED_NAMES.iter().any(|name| !pattern.capture(name, &mut Captures::new()));
    matcher.name.iter().any(is_narrow)
        || !matcher.labels.is_empty()
        || !matcher.annotations.is_empty()
        || !selector.match_labels.is_empty()
        || selector.match_expressions.iter().any(|term| matches!(term.operator, Operator::In | Operator::Exists))
}

fn is_always_reference(owner: &Owner) -> bool {
    owner.may_reference() && owner.object().is_none_or(|object| object.namespace.is_none())
}
