//! A requester whose right to delete the namespace lives inside it may lose that right to the drain.

use std::collections::HashSet;

use k8s_openapi::api::rbac::v1::{RoleBinding, Subject};

use super::tier::is_installer;
use super::{Inventory, Plan};
use crate::api::builtin::view;
use crate::api::{GroupKind, Item, TeardownStatus, User};

const RBAC: &str = "rbac.authorization.k8s.io";
pub const MAX_GRANTS: usize = 64;

pub fn is_binding(kind: &GroupKind) -> bool {
    kind.is(RBAC, "RoleBinding")
}

/// The requester's bindings and their Roles, as far as the drain can take them: directly, through
/// an owner, or through an installer's uninstall. Any other removal counts as a revocation.
pub fn at_risk(inventory: &Inventory, plan: &Plan<'_>, requester: &User) -> Vec<String> {
    let mut grants: Vec<&Item> = Vec::new();
    for item in inventory.items.iter().filter(|item| is_binding(item.kind())) {
        let RoleBinding { subjects, role_ref, .. } = view(&item.body);
        if subjects.iter().flatten().any(|subject| is_subject(subject, item, requester)) {
            let is_role = |role: &&Item| {
                role.kind().is(RBAC, "Role") && role_ref.kind == "Role" && role_ref.name == role.meta.name
            };
            grants.extend([item].into_iter().chain(inventory.items.iter().find(is_role)));
        }
    }
    if grants.is_empty() {
        return Vec::new();
    }
    let uninstalls = plan.planned.iter().any(|place| is_installer(place.item.kind()));
    let deleted = plan.planned.iter().flat_map(|place| plan.owned_by(place).chain([place.item]));
    let taken: HashSet<&str> = deleted.map(|item| item.meta.uid.as_str()).collect();
    let uids = grants.into_iter().map(|grant| grant.meta.uid.clone());
    uids.filter(|uid| uninstalls || taken.contains(uid.as_str())).collect()
}

fn is_subject(Subject { kind, name, namespace, .. }: &Subject, binding: &Item, user: &User) -> bool {
    match kind.as_str() {
        "User" => user.username == *name,
        "Group" => user.groups.contains(name),
        _ => {
            let namespace = namespace.as_ref().unwrap_or(&binding.meta.namespace);
            user.username == format!("system:serviceaccount:{namespace}:{name}")
        }
    }
}

pub fn were_taken(status: &TeardownStatus, inventory: &Inventory) -> bool {
    let present = inventory.by_uid();
    inventory.has_listed(&GroupKind::new(RBAC, "RoleBinding"))
        && status.grants_at_risk.iter().any(|uid| !present.contains_key(uid.as_str()))
}
