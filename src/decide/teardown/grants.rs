//! A requester whose right to delete the namespace lives inside it may lose that right to the drain.

use std::collections::HashSet;

use serde_json::Value;

use super::inventory::{Inventory, Item};
use super::plan::Plan;
use super::tier::is_installer;
use crate::api::meta::GroupKind;
use crate::api::teardown::TeardownStatus;
use crate::api::user::User;
use crate::decide::field_path::items;

const RBAC: &str = "rbac.authorization.k8s.io";
pub const MAX_GRANTS: usize = 64;

pub fn is_binding(kind: &GroupKind) -> bool {
    kind.is(RBAC, "RoleBinding")
}

/// The requester's bindings and their Roles, as far as the drain can take them: directly, through
/// an owner, or through an installer's uninstall. One that goes any other way was revoked.
pub fn at_risk(inventory: &Inventory, plan: &Plan<'_>, requester: &User) -> Vec<String> {
    let binds = |binding: &&Item| {
        is_binding(binding.kind())
            && items(&binding.body["subjects"]).iter().any(|subject| is_subject(subject, binding, requester))
    };
    let role_of = |binding: &Item| {
        let role = &binding.body["roleRef"];
        inventory.items.iter().find(|item| {
            item.kind().is(RBAC, "Role") && role["kind"] == "Role" && role["name"] == item.meta.name.as_str()
        })
    };
    let grants: Vec<&Item> =
        inventory.items.iter().filter(binds).flat_map(|binding| [Some(binding), role_of(binding)]).flatten().collect();
    if grants.is_empty() {
        return Vec::new();
    }
    let uninstalls = plan.places.iter().any(|place| is_installer(place.item.kind()));
    let taken: HashSet<&str> = plan
        .places
        .iter()
        .flat_map(|place| plan.owned_by(place).chain([place.item]))
        .map(|item| item.meta.uid.as_str())
        .collect();
    grants
        .into_iter()
        .map(|grant| grant.meta.uid.clone())
        .filter(|uid| uninstalls || taken.contains(uid.as_str()))
        .collect()
}

fn is_subject(subject: &Value, binding: &Item, user: &User) -> bool {
    let name = subject["name"].as_str().unwrap_or_default();
    match subject["kind"].as_str() {
        Some("User") => user.username == name,
        Some("Group") => user.groups.iter().any(|group| group == name),
        _ => {
            let namespace = subject["namespace"].as_str().unwrap_or(&binding.meta.namespace);
            user.username == format!("system:serviceaccount:{namespace}:{name}")
        }
    }
}

pub fn were_taken(status: &TeardownStatus, inventory: &Inventory) -> bool {
    let present = inventory.by_uid();
    inventory.has_listed(&GroupKind::new(RBAC, "RoleBinding"))
        && status.grants_at_risk.iter().any(|uid| !present.contains_key(uid.as_str()))
}
