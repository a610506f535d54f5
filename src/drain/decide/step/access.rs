//! A stalled drain takes away people's access to the namespace, as its deletion would have done at once.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::rbac::v1;

use super::record;
use crate::api::teardown::Escalation;
use crate::api::{Item, Phase, Propagation, Teardown, TeardownStatus, User};
use crate::drain::decide::Step;
use crate::relations::Policies;
use crate::relations::finalizers::has_third_party;
use crate::relations::marks::is_skipped;
use crate::relations::operators::is_operators_role;
use crate::relations::rbac::{Binding, Role};
use crate::util::duration;

/// A long `widenAfter` is for slow cleanups, and must not keep access open too.
const LONGEST_WAIT: Duration = Duration::from_mins(2);

const DELETED: &str = "gives only people access";
const EDITED: &str = "gave people access too, so they were removed from its subjects";

/// A RoleBinding with people among its subjects.
pub struct Revocation<'a> {
    pub item: &'a Item,
    pub resource_version: String,
    /// With none, the binding is deleted.
    pub kept: Vec<v1::Subject>,
}

pub fn is_due(teardown: &Teardown, status: &TeardownStatus, policies: &Policies, now: Timestamp) -> bool {
    let is_draining = matches!(status.phase, Phase::Draining | Phase::Blocked)
        && status.released_at.is_none()
        && status.starts_at.is_none();
    let began = duration::after(teardown.spec.requested_at, policies.start_after());
    is_draining
        && duration::between(status.last_progress_at.unwrap_or(began), now) >= policies.widen_after().min(LONGEST_WAIT)
}

/// None if the binding gives access to nobody but ServiceAccounts, Kubernetes itself and the requester.
pub fn revocation<'a>(binding: &Binding, requester: &User, items: &'a [Item]) -> Option<Revocation<'a>> {
    let kept = binding.subjects_where(|subject| !subject.is_person() || subject.includes(requester));
    let item = items.iter().find(|item| item.meta.uid == binding.metadata.uid)?;
    let has_people = kept.len() < binding.subjects().count() && !is_skipped(&item.meta) && !item.meta.is_deleting();
    has_people.then(|| Revocation { item, resource_version: binding.metadata.resource_version.clone(), kept })
}

/// An operator outside the cluster is a user too.
pub fn is_for_cleanup(role: &Role, items: &[Item]) -> bool {
    let mut finalized = items.iter().filter(|item| item.resource.is_custom() && has_third_party(&item.meta));
    finalized.any(|item| is_operators_role(role, &item.resource))
}

/// Adds the deletions to the step, and gives the edits. Both are in its status from then on.
pub fn announce<'a>(step: &mut Step<'a>, revocations: Vec<Revocation<'a>>) -> Vec<Revocation<'a>> {
    let (whole, edits): (Vec<_>, Vec<_>) = revocations.into_iter().partition(|revocation| revocation.kept.is_empty());
    for item in record::announce(&mut step.status, whole.iter().map(|revocation| revocation.item)) {
        record::note_widened(&mut step.status, Escalation::Widen, DELETED, item);
        step.propagation.insert(&item.meta.uid, Propagation::Background);
        step.delete.push(item);
    }
    for edit in &edits {
        record::note_widened(&mut step.status, Escalation::Widen, EDITED, edit.item);
    }
    edits
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::fixtures::parse;
    use crate::drain::decide::tests::item;

    #[test]
    fn only_people_other_than_the_requester_lose_access() {
        let (items, requester) = ([item("Role/b")], parse("{username: ann, groups: [admins]}"));
        let (bob, bot) = ("{kind: User, name: bob}", "{kind: ServiceAccount, name: bot}");
        for (subjects, expected) in [
            (vec![bob, "{kind: Group, name: tenants}"], Some(vec![])),
            (vec![bob, bot, "{kind: User, name: ann}"], Some(vec!["bot", "ann"])),
            (vec![bot, "{kind: Group, name: admins}"], None),
            (vec!["{kind: User, name: 'system:serviceaccount:a:b'}", "{kind: Group, name: 'system:nodes'}"], None),
        ] {
            let binding = parse(&format!("{{metadata: {{uid: b}}, subjects: [{}]}}", subjects.join(", ")));
            let found = revocation(&binding, &requester, &items);
            let kept = found.as_ref().map(|found| found.kept.iter().map(|subject| &*subject.name).collect());
            assert_eq!(kept, expected, "{subjects:?}");
        }
    }
}
