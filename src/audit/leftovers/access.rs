//! Bindings whose ServiceAccounts are all gone, and who has rights in each API group.

use std::collections::{BTreeSet, HashMap, HashSet};

use k8s_openapi::api::rbac::v1::PolicyRule;
use serde_json::Value;

use super::cause::Cause;
use super::facts::Facts;
use super::releases::Fate;
use super::suspect::{Leftover, Suspect};
use super::workloads::Trait;
use crate::api::builtin::view;
use crate::api::{Meta, is_built_in, keys};
use crate::relations::operators::VERBS;
use crate::relations::rbac::{Account, Binding, Subject};
use crate::util::hash;
use crate::util::text::some_of;

/// These are for people and pipelines, whatever is aggregated into them.
const USER_FACING: [&str; 3] = ["admin", "edit", "view"];

/// A binding that has a ServiceAccount among its subjects.
pub struct Grant {
    pub binding: Suspect,
    pub accounts: Box<[Account]>,
    /// As `Kind/name`.
    role: Box<str>,
    role_id: u64,
    /// It has no other subject, and no owner, and is not the platform's.
    may_be_left: bool,
}

#[derive(Default)]
pub struct Access {
    grants: Vec<Grant>,
    /// For each custom API group, the roles that name it. `*` has those that may update anything.
    roles: HashMap<String, HashSet<u64>>,
    /// The roles that are bound to a subject that is not a ServiceAccount, and whether any such is not a person.
    shared: HashMap<u64, bool>,
}

/// The control plane binds accounts that exist only while some feature is on.
fn is_platforms(binding: &Meta) -> bool {
    [keys::BOOTSTRAPPING, "addonmanager.kubernetes.io/mode"].iter().any(|key| binding.labels.contains_key(*key))
        || binding.name.starts_with("system:")
}

impl Access {
    pub fn note_role(&mut self, meta: &Meta, body: &Value) {
        if meta.namespace.is_empty() && USER_FACING.contains(&&*meta.name) {
            return;
        }
        for rule in body.get("rules").map(view::<Vec<PolicyRule>>).unwrap_or_default() {
            let writes = rule.verbs.iter().any(|verb| verb == "*" || VERBS.contains(&&**verb));
            let is_wide = writes && rule.resources.iter().flatten().any(|resource| resource == "*");
            for group in rule.api_groups.into_iter().flatten().filter(|it| !is_built_in(it) && (it != "*" || is_wide)) {
                self.roles.entry(group).or_default().insert(hash((&meta.namespace, &meta.name)));
            }
        }
    }

    pub fn note_binding(&mut self, binding: Suspect, meta: &Meta, body: &Value, is_exempt: bool) {
        let whole: Binding = view(body);
        let (role_id, mut accounts, mut has_others) = (hash(whole.role()), Vec::new(), false);
        for subject in whole.subjects() {
            if let Subject::Account(account) = subject {
                accounts.push(account);
            } else {
                has_others = true;
                *self.shared.entry(role_id).or_default() |= !subject.is_person();
            }
        }
        if !accounts.is_empty() {
            let role = format!("{}/{}", whole.role_ref.kind, whole.role_ref.name).into();
            let may_be_left = !has_others && !is_exempt && meta.owner_references.is_empty() && !is_platforms(meta);
            self.grants.push(Grant { binding, accounts: accounts.into(), role, role_id, may_be_left });
        }
    }

    /// Of the roles that name this group.
    pub fn grants_in(&self, group: &str) -> impl Iterator<Item = &Grant> {
        let roles = self.roles.get(group);
        self.grants.iter().filter(move |grant| roles.is_some_and(|roles| roles.contains(&grant.role_id)))
    }

    /// Such as a controller that a provider runs outside the cluster.
    pub fn has_system_user(&self, group: &str) -> bool {
        self.roles.get(group).into_iter().flatten().any(|role| self.shared.get(role) == Some(&true))
    }

    /// Whether it is a role or a binding on which a workload or a person depends.
    pub fn is_needed(&self, object: &Suspect, facts: &Facts<'_>) -> bool {
        let runs = |it: &Account| facts.workloads.have(&Trait::Names(&it.namespace, "ServiceAccount", &it.name));
        let is_live = |grant: &Grant| !grant.may_be_left || grant.accounts.iter().any(runs);
        let id = hash((&object.namespace, &object.name));
        if object.resource.kind.kind.ends_with("Binding") {
            let is_it = |it: &&Grant| it.binding.namespace == object.namespace && it.binding.name == object.name;
            self.grants.iter().find(is_it).is_none_or(is_live)
        } else {
            self.shared.contains_key(&id) || self.grants.iter().filter(|grant| grant.role_id == id).any(is_live)
        }
    }

    pub fn leftovers(&self, facts: &Facts<'_>) -> Vec<Leftover> {
        let judge = |Grant { binding, accounts, role, .. }: &Grant| {
            if !accounts.iter().all(|it| facts.is_gone("ServiceAccount", &it.namespace, &it.name)) {
                return None;
            }
            let homes: Vec<&str> = accounts.iter().map(|it| &*it.namespace).collect();
            // A chart may bind the account of an optional part, and so may a provider in a system namespace.
            let is_meant = match facts.fate(binding) {
                Fate::Gone | Fate::History => false,
                Fate::Unknown => {
                    binding.release.is_some() || homes.iter().any(|it| keys::SYSTEM_NAMESPACES.contains(it))
                }
                Fate::Installed | Fate::Changing => true,
            };
            let names: BTreeSet<String> = accounts.iter().map(|it| format!("{}/{}", it.namespace, it.name)).collect();
            let verb = if names.len() == 1 { "is" } else { "are" };
            let (names, release) = (some_of(&names, 2, names.len()), facts.release_clause(binding));
            (!is_meant && facts.is_settled(binding, &homes, false)).then(|| {
                binding.left(Cause::Binding, format!("it gives {role} to {names}, which {verb} gone{release}"))
            })
        };
        self.grants.iter().filter(|grant| grant.may_be_left).filter_map(judge).collect()
    }
}
