//! Who a kind's operator is. Nothing in Kubernetes says so, but it must be allowed to update the kind, to remove its finalizer.
//!
//! | Evidence | Errs by | So it decides |
//! |---|---|---|
//! | an access review: `Operators` | including pipelines and administrators | which workloads must stay |
//! | a role that names the kind: `by_roles` | missing operators with wildcard roles | whom a diagnosis names |

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::finalizers::has_third_party;
use super::rbac::{Account, Rbac, Role, Subject};
use crate::api::details::Pods;
use crate::api::{GroupKind, Item, Resource};
use crate::util::text;

/// Either removes a finalizer.
pub const VERBS: [&str; 2] = ["update", "patch"];

/// With more than this for one kind, the roles say nothing about who the operator is.
const MAX_ACCOUNTS: usize = 8;

/// An operator's role nearly always names the API group. Wildcards and roles such as `edit` are for people and pipelines.
pub fn is_operators_role(role: &Role, resource: &Resource) -> bool {
    role.names(resource, &VERBS)
}

/// The ServiceAccounts that are bound to such a role. None if they are too many to say anything.
pub fn by_roles(resource: &Resource, rbac: &Rbac) -> Option<BTreeSet<Account>> {
    let mut accounts = BTreeSet::new();
    for subject in rbac.subjects_with(|role| is_operators_role(role, resource)) {
        match subject {
            // RBAC takes nearly any text as a name, and these go into a field selector.
            Subject::Account(it) if text::is_namespace_name(&it.namespace) && text::is_domain(&it.name) => {
                accounts.insert(it);
            }
            Subject::AccountsOf(_) | Subject::AllAccounts(_) => return None,
            _ => {}
        }
    }
    (accounts.len() <= MAX_ACCOUNTS).then_some(accounts)
}

/// For a ServiceAccount of the namespace and a kind, whether the account may update that kind.
#[derive(Clone, Debug, Default)]
pub struct Operators(HashMap<(String, GroupKind), bool>);

impl Operators {
    /// What has yet to be asked: each workload's account, with one object of each kind that has finalizers.
    pub fn unknown<'a>(&self, items: &'a [Item]) -> Vec<(&'a str, &'a Item)> {
        let kinds = finalized_kinds(items);
        let pairs = accounts(items).into_iter().flat_map(|account| kinds.values().map(move |item| (account, *item)));
        pairs.filter(|(account, item)| self.get(account, item.kind()).is_none()).collect()
    }

    pub fn insert(&mut self, account: &str, kind: &GroupKind, may_update: bool) {
        self.0.insert((account.to_owned(), kind.clone()), may_update);
    }

    /// Tells the Pods whose account may update any of these items that has a finalizer. One that was not asked about counts too.
    pub fn among<'a>(&self, items: &'a [Item]) -> impl Fn(&Pods) -> bool + use<'a> {
        let kinds = finalized_kinds(items);
        let is_operator = |account: &&str| kinds.keys().any(|kind| self.get(account, kind) != Some(false));
        let operators: BTreeSet<&str> = accounts(items).into_iter().filter(is_operator).collect();
        move |pods| operators.contains(&*pods.service_account)
    }

    fn get(&self, account: &str, kind: &GroupKind) -> Option<bool> {
        self.0.get(&(account.to_owned(), kind.clone())).copied()
    }
}

fn accounts(items: &[Item]) -> BTreeSet<&str> {
    items.iter().filter_map(|item| Some(item.details.pods.as_ref()?.service_account.as_str())).collect()
}

fn finalized_kinds(items: &[Item]) -> BTreeMap<&GroupKind, &Item> {
    let mut finalized: Vec<&Item> = items.iter().filter(|item| has_third_party(&item.meta)).collect();
    // The last of each kind is kept. An operator may have rights only in its own namespace.
    let homes: BTreeSet<&String> =
        items.iter().filter(|item| item.details.pods.is_some()).map(|item| &item.meta.namespace).collect();
    finalized.sort_by_key(|item| (item.meta.is_deleting(), homes.contains(&item.meta.namespace)));
    finalized.into_iter().map(|item| (item.kind(), item)).collect()
}
