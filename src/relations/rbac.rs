//! Whom a binding binds, and what a role allows.

use std::collections::BTreeSet;
use std::sync::Arc;

use k8s_openapi::api::rbac::v1::{self, PolicyRule, RoleRef};
use serde::Deserialize;

use crate::api::meta::nullable;
use crate::api::{Meta, Resource, Selector, User};

/// A ServiceAccount.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Account {
    pub namespace: String,
    pub name: String,
}

impl Account {
    pub fn of_user(username: &str) -> Option<Self> {
        let (namespace, name) = username.strip_prefix("system:serviceaccount:")?.split_once(':')?;
        Some(Self { namespace: namespace.to_owned(), name: name.to_owned() })
    }
}

/// A binding's subject. RBAC has three ways to name a ServiceAccount, which read the same here.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Subject {
    Account(Account),
    /// The ServiceAccounts of one namespace.
    AccountsOf(String),
    /// A group that every ServiceAccount is in.
    AllAccounts(String),
    User(String),
    Group(String),
}

impl Subject {
    /// Whether it is this account, or the accounts of its namespace. Wider groups are not the account's own.
    pub fn names(&self, account: &Account) -> bool {
        match self {
            Self::Account(own) => own == account,
            Self::AccountsOf(namespace) => *namespace == account.namespace,
            Self::AllAccounts(_) | Self::User(_) | Self::Group(_) => false,
        }
    }

    /// A user or a group that is not Kubernetes' own.
    pub fn is_person(&self) -> bool {
        matches!(self, Self::User(name) | Self::Group(name) if !name.starts_with("system:"))
    }

    pub fn includes(&self, user: &User) -> bool {
        match self {
            Self::Account(_) | Self::AccountsOf(_) => {
                Account::of_user(&user.username).is_some_and(|it| self.names(&it))
            }
            Self::AllAccounts(group) | Self::Group(group) => user.groups.contains(group),
            Self::User(name) => *name == user.username,
        }
    }
}

/// A RoleBinding or a ClusterRoleBinding.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Binding {
    pub metadata: Meta,
    pub role_ref: RoleRef,
    #[serde(deserialize_with = "nullable")]
    subjects: Vec<v1::Subject>,
}

impl Binding {
    pub fn subjects(&self) -> impl Iterator<Item = Subject> {
        self.subjects.iter().map(|subject| self.read(subject))
    }

    /// Deleting such a binding revokes somebody's access, which never waits for a cleanup.
    pub fn binds_people(&self) -> bool {
        self.subjects().any(|subject| subject.is_person())
    }

    /// The subjects that pass the test, as they are written.
    pub fn subjects_where(&self, test: impl Fn(&Subject) -> bool) -> Vec<v1::Subject> {
        self.subjects.iter().filter(|subject| test(&self.read(subject))).cloned().collect()
    }

    fn read(&self, v1::Subject { kind, name, namespace, .. }: &v1::Subject) -> Subject {
        match (kind.as_str(), name.as_str()) {
            ("User", _) => Account::of_user(name).map_or_else(|| Subject::User(name.clone()), Subject::Account),
            ("Group", "system:serviceaccounts" | "system:authenticated") => Subject::AllAccounts(name.clone()),
            ("Group", _) => match name.strip_prefix("system:serviceaccounts:") {
                Some(namespace) => Subject::AccountsOf(namespace.to_owned()),
                None => Subject::Group(name.clone()),
            },
            _ => {
                let given = namespace.as_ref().filter(|given| !given.is_empty());
                let namespace = given.unwrap_or(&self.metadata.namespace).clone();
                Subject::Account(Account { namespace, name: name.clone() })
            }
        }
    }

    /// The role's namespace, which is empty for a ClusterRole, and its name.
    pub fn role(&self) -> (&str, &str) {
        (if self.role_ref.kind == "Role" { &self.metadata.namespace } else { "" }, &self.role_ref.name)
    }
}

/// The bindings and roles that give a ServiceAccount its rights, and no person any. Each is a namespace and a name.
pub struct Grants {
    pub bindings: BTreeSet<(String, String)>,
    pub roles: BTreeSet<(String, String)>,
}

impl Grants {
    pub fn of(account: &Account, rbac: &Rbac) -> Self {
        let (of_people, others): (Vec<_>, Vec<_>) = rbac.bindings.iter().partition(|binding| binding.binds_people());
        let own: Vec<_> = others.into_iter().filter(|it| it.subjects().any(|subject| subject.names(account))).collect();
        let roles = |bindings: &[&Arc<Binding>]| rbac.with_aggregated(&bindings.iter().map(|it| it.role()).collect());
        let bindings = own.iter().map(|it| (it.metadata.namespace.clone(), it.metadata.name.clone())).collect();
        Self { bindings, roles: &roles(&own) - &roles(&of_people) }
    }
}

/// A Role or a ClusterRole.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Role {
    pub metadata: Meta,
    #[serde(deserialize_with = "nullable")]
    rules: Vec<PolicyRule>,
    aggregation_rule: Option<AggregationRule>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct AggregationRule {
    #[serde(deserialize_with = "nullable")]
    cluster_role_selectors: Vec<Selector>,
}

impl Role {
    /// Whether it allows one of the verbs on the kind, and names its API group. An aggregated role names nothing itself.
    pub fn names(&self, resource: &Resource, verbs: &[&str]) -> bool {
        self.aggregation_rule.is_none() && self.has_rule(&[&resource.kind.group], resource, verbs)
    }

    pub fn allows(&self, resource: &Resource, verbs: &[&str]) -> bool {
        self.has_rule(&[&resource.kind.group, "*"], resource, verbs)
    }

    fn has_rule(&self, groups: &[&str], resource: &Resource, verbs: &[&str]) -> bool {
        let has = |list: &[String], wanted: &[&str]| list.iter().any(|entry| wanted.contains(&entry.as_str()));
        self.rules.iter().any(|rule| {
            has(rule.api_groups.as_deref().unwrap_or_default(), groups)
                && has(rule.resources.as_deref().unwrap_or_default(), &[&resource.plural, "*"])
                && (has(&rule.verbs, verbs) || has(&rule.verbs, &["*"]))
        })
    }
}

pub struct Rbac {
    pub roles: Vec<Arc<Role>>,
    pub bindings: Vec<Arc<Binding>>,
}

impl Rbac {
    /// These roles, and those whose rules Kubernetes copies into them.
    fn with_aggregated(&self, named: &BTreeSet<(&str, &str)>) -> BTreeSet<(String, String)> {
        let cluster_roles = || self.roles.iter().filter(|role| role.metadata.namespace.is_empty());
        let aggregated = cluster_roles().filter(|role| named.contains(&("", &*role.metadata.name)));
        let selectors: Vec<&Selector> =
            aggregated.flat_map(|it| &it.aggregation_rule).flat_map(|it| &it.cluster_role_selectors).collect();
        let parts = cluster_roles().filter(|role| selectors.iter().any(|it| it.matches(&role.metadata.labels)));
        let all = named.iter().copied().chain(parts.map(|role| ("", &*role.metadata.name)));
        all.map(|(namespace, name)| (namespace.to_owned(), name.to_owned())).collect()
    }

    /// The bindings that apply in this namespace, and whose roles pass the test.
    pub fn bindings_with(&self, namespace: &str, test: impl Fn(&Role) -> bool) -> impl Iterator<Item = &Binding> {
        let applies = move |meta: &Meta| meta.namespace.is_empty() || meta.namespace == namespace;
        let roles = self.roles.iter().filter(|role| applies(&role.metadata) && test(role));
        let roles: BTreeSet<(&str, &str)> =
            roles.map(|role| (&*role.metadata.namespace, &*role.metadata.name)).collect();
        self.bindings.iter().map(|it| &**it).filter(move |it| applies(&it.metadata) && roles.contains(&it.role()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::fixtures::parse;

    #[test]
    fn an_aggregated_role_brings_its_parts_unless_people_have_those_too() {
        let aggregate = |name: &str| {
            format!(
                "metadata: {{name: {name}}}, aggregationRule: {{clusterRoleSelectors: [{{matchLabels: {{{name}: x}}}}]}}"
            )
        };
        let roles = [
            aggregate("manager"),
            aggregate("edit"),
            "metadata: {name: own, labels: {manager: x}}".into(),
            "metadata: {name: both, labels: {manager: x, edit: x}}".into(),
        ];
        let bindings = [("manager", "kind: ServiceAccount, namespace: team"), ("edit", "kind: User")];
        let binding = |(role, kind)| {
            format!("{{roleRef: {{apiGroup: '', kind: ClusterRole, name: {role}}}, subjects: [{{{kind}, name: bot}}]}}")
        };
        let rbac = Rbac {
            roles: roles.iter().map(|role| Arc::new(parse(&format!("{{{role}}}")))).collect(),
            bindings: bindings.map(|it| Arc::new(parse(&binding(it)))).into(),
        };
        let grants = Grants::of(&Account { namespace: "team".to_owned(), name: "bot".to_owned() }, &rbac);
        assert_eq!(grants.roles.iter().map(|(_, name)| name).collect::<Vec<_>>(), ["manager", "own"]);
    }

    #[test]
    fn every_spelling_of_an_account_reads_the_same() {
        let account = Account { namespace: "team".to_owned(), name: "bot".to_owned() };
        for (subject, expected) in [
            ("{kind: ServiceAccount, name: bot}", true),
            ("{kind: ServiceAccount, name: bot, namespace: other}", false),
            ("{kind: User, name: 'system:serviceaccount:team:bot'}", true),
            ("{kind: Group, name: 'system:serviceaccounts:team'}", true),
            ("{kind: Group, name: 'system:serviceaccounts'}", false),
            ("{kind: User, name: bot}", false),
        ] {
            let binding: Binding = parse(&format!("{{metadata: {{namespace: team}}, subjects: [{subject}]}}"));
            assert_eq!(binding.subjects().any(|subject| subject.names(&account)), expected, "{subject}");
        }
    }
}
