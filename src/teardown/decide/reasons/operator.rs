//! Whether the operator of a custom kind has a running Pod.
//!
//! Nothing in Kubernetes says who a kind's operator is. But it must be allowed to update the kind, and its role
//! nearly always names the API group. Wildcards and aggregated roles, such as `edit`, are for people and pipelines.

use std::collections::{BTreeSet, HashMap};

use jiff::Timestamp;
use k8s_openapi::api::core::v1::ContainerState;
use k8s_openapi::api::rbac::v1::{PolicyRule, RoleRef, Subject};
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::api::meta::nullable;
use crate::api::{GroupKind, Resource};
use crate::util::text;

/// With more than this for one kind, the roles say nothing about who the operator is.
const MAX_ACCOUNTS: usize = 8;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Account {
    pub namespace: String,
    pub name: String,
}

#[derive(Debug, Default)]
pub struct Operators {
    /// The ServiceAccounts that each kind's operator may have. None if that is unknown.
    pub accounts: HashMap<GroupKind, Option<BTreeSet<Account>>>,
    /// When the roles were read.
    pub read_at: Option<Timestamp>,
    /// The accounts that are known to have no running Pod, each with the state of a Pod that does not run.
    pub idle: HashMap<Account, Option<String>>,
}

impl Operators {
    pub(super) fn down(&self, kind: &GroupKind) -> Option<String> {
        let accounts = self.accounts.get(kind)?.as_ref().filter(|accounts| !accounts.is_empty())?;
        let states: Vec<&Option<String>> =
            accounts.iter().map(|account| self.idle.get(account)).collect::<Option<_>>()?;
        let names = accounts.iter().map(|Account { namespace, name }| format!("{namespace}/{name}"));
        let names = text::some_of(names, 2, accounts.len());
        let state = states.into_iter().flatten().next().map(|state| format!(" ({state})")).unwrap_or_default();
        Some(format!("its operator seems to be down: no running Pod has the ServiceAccount {names}{state}"))
    }

    pub(super) fn has_no_account(&self, kind: &GroupKind) -> bool {
        self.accounts.get(kind).is_some_and(|accounts| accounts.as_ref().is_some_and(BTreeSet::is_empty))
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Name {
    name: String,
    namespace: String,
}

/// A Role or a ClusterRole.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Role {
    metadata: Name,
    #[serde(deserialize_with = "nullable")]
    rules: Vec<PolicyRule>,
    aggregation_rule: Option<IgnoredAny>,
}

/// A RoleBinding or a ClusterRoleBinding.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Binding {
    metadata: Name,
    role_ref: RoleRef,
    #[serde(deserialize_with = "nullable")]
    subjects: Vec<Subject>,
}

impl Role {
    fn names(&self, resource: &Resource) -> bool {
        let has = |list: &[String], wanted: &[&str]| list.iter().any(|entry| wanted.contains(&entry.as_str()));
        self.aggregation_rule.is_none()
            && self.rules.iter().any(|rule| {
                has(rule.api_groups.as_deref().unwrap_or_default(), &[&resource.kind.group])
                    && has(rule.resources.as_deref().unwrap_or_default(), &[&resource.plural, "*"])
                    && has(&rule.verbs, &["update", "patch", "*"])
            })
    }
}

/// The ServiceAccounts that are bound to a role that names the kind. The roles and bindings are those of the
/// cluster and of one namespace.
pub fn accounts(resource: &Resource, roles: &[Role], bindings: &[Binding]) -> Option<BTreeSet<Account>> {
    let roles: BTreeSet<(bool, &str)> = roles
        .iter()
        .filter(|role| role.names(resource))
        .map(|role| (role.metadata.namespace.is_empty(), role.metadata.name.as_str()))
        .collect();
    let is_bound =
        |binding: &&Binding| roles.contains(&(binding.role_ref.kind == "ClusterRole", &binding.role_ref.name));
    let mut accounts = BTreeSet::new();
    for binding in bindings.iter().filter(is_bound) {
        for Subject { kind, name, namespace, .. } in &binding.subjects {
            let home = namespace.as_deref().filter(|name| !name.is_empty()).unwrap_or(&binding.metadata.namespace);
            let account = match kind.as_str() {
                "ServiceAccount" => Some((home, name.as_str())),
                "Group" if name.starts_with("system:serviceaccounts") || name == "system:authenticated" => return None,
                "User" => name.strip_prefix("system:serviceaccount:").and_then(|rest| rest.split_once(':')),
                _ => None,
            };
            // RBAC takes nearly any text as a name, and these go into a field selector.
            let account =
                account.filter(|(namespace, name)| text::is_namespace_name(namespace) && text::is_domain(name));
            accounts
                .extend(account.map(|(namespace, name)| Account { namespace: namespace.into(), name: name.into() }));
        }
    }
    (accounts.len() <= MAX_ACCOUNTS).then_some(accounts)
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Pod {
    metadata: Name,
    status: PodStatus,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PodStatus {
    phase: String,
    container_statuses: Vec<ContainerStatus>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ContainerStatus {
    state: ContainerState,
}

impl Pod {
    /// None if it runs. A Pod whose container keeps crashing is still in the phase `Running`.
    fn trouble(&self) -> Option<String> {
        let PodStatus { phase, container_statuses } = &self.status;
        let waiting = container_statuses.iter().find_map(|container| container.state.waiting.as_ref());
        let state = waiting.and_then(|waiting| waiting.reason.as_ref()).or((phase != "Running").then_some(phase))?;
        Some(format!("Pod/{} is {}", self.metadata.name, text::excerpt(state, 40)))
    }
}

/// If none of an account's Pods runs, its entry in `Operators::idle`.
pub fn idle(account: Account, pods: &[Pod]) -> Option<(Account, Option<String>)> {
    let troubles: Vec<String> = pods.iter().map(Pod::trouble).collect::<Option<_>>()?;
    Some((account, troubles.into_iter().next()))
}
