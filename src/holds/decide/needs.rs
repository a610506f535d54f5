//! What the cleanup of an object needs, as its DELETE shows it.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde_json::Value;

use super::record::Holder;
use crate::api::{GroupKind, Meta, Propagation, User, is_built_in, keys};
use crate::drain::decide::{TeardownMode, Treatment};
use crate::relations::finalizers::{FOREGROUND, has_third_party};
use crate::relations::installers::is_hook;
use crate::relations::marks::is_skipped;
use crate::relations::names::credentials::{self, Kind};
use crate::util::text::some_of;

/// A namespace and a name.
pub type Name = (String, String);

#[derive(Debug)]
pub struct Needs {
    pub holder: Holder,
    pub all: Vec<Need>,
}

#[derive(Debug, PartialEq)]
pub enum Need {
    /// Objects of one kind that its spec names.
    Named(GroupKind, BTreeSet<Name>),
    /// ServiceAccounts, with the bindings and roles that no person has too.
    Accounts(BTreeSet<Name>),
    /// Under foreground deletion, the garbage collector takes the Secrets that it owns while its finalizer still runs.
    OwnedSecrets,
}

impl Need {
    /// One for each object, as far as they are known without a read.
    fn in_words(&self) -> Vec<String> {
        match self {
            Self::Named(kind, names) => names.iter().map(|(_, name)| format!("{}/{name}", kind.kind)).collect(),
            Self::Accounts(names) => {
                names.iter().map(|(_, name)| format!("ServiceAccount/{name} with its RBAC")).collect()
            }
            Self::OwnedSecrets => vec!["any Secret that it owns".to_owned()],
        }
    }
}

/// A built-in object names Secrets and an account for its Pods or its traffic, and not for its finalizers.
pub fn can_be_holder(kind: &GroupKind) -> bool {
    !is_built_in(&kind.group) && kind.group != keys::GROUP
}

/// Hooks are deleted and made again by every upgrade. Kubernetes' default roles are not pruned.
pub fn can_be_held(object: &Meta) -> bool {
    !object.is_deleting() && !is_skipped(object) && !is_hook(object) && !object.labels.contains_key(keys::BOOTSTRAPPING)
}

impl Needs {
    /// None if it needs nothing.
    pub fn of(
        kind: &GroupKind,
        object: &Value,
        propagation: Option<Propagation>,
        requester: &User,
        now: Timestamp,
    ) -> Option<Self> {
        let meta = Meta::of(object).filter(|meta| can_be_holder(kind) && has_third_party(meta) && !is_skipped(meta))?;
        let [secrets, accounts] = [Kind::Secret, Kind::ServiceAccount].map(|wanted| named(kind, object, &meta, wanted));
        let owned_secrets =
            propagation.map_or_else(|| meta.has_finalizer(FOREGROUND), |policy| policy == Propagation::Foreground);
        let holder = Holder {
            api_version: object.get("apiVersion")?.as_str()?.to_owned(),
            kind: kind.kind.clone(),
            by: requester.username.clone(),
            namespace: meta.namespace,
            name: meta.name,
            uid: meta.uid,
            at: now,
            ..Holder::default()
        };
        let all = [
            (!secrets.is_empty()).then(|| Need::Named(GroupKind::new("", "Secret"), secrets)),
            (!accounts.is_empty()).then_some(Need::Accounts(accounts)),
            owned_secrets.then_some(Need::OwnedSecrets),
        ];
        let all: Vec<Need> = all.into_iter().flatten().collect();
        (!all.is_empty()).then_some(Self { holder, all })
    }

    /// The warning of a server that only observes.
    pub fn observation(&self) -> Option<String> {
        let all: Vec<String> = self.all.iter().flat_map(Need::in_words).collect();
        let (kind, name, all) = (&self.holder.kind, &self.holder.name, some_of(&all, 5, all.len()));
        // The webhook's selector does not apply to a cluster-scoped object, so this is said only of namespaced ones.
        (!self.holder.namespace.is_empty())
            .then(|| format!("Orderly only observes; during the cleanup of {kind}/{name} it would have held {all}"))
    }
}

/// A namespaced object holds only what is beside it. Otherwise a tenant could hold any Secret by naming it.
fn named(kind: &GroupKind, object: &Value, meta: &Meta, wanted: Kind) -> BTreeSet<Name> {
    let all = credentials::named_by(kind, object, &meta.namespace).into_iter().map(|named| named.credential);
    let near = all.filter(|it| it.kind == wanted && (meta.namespace.is_empty() || it.namespace == meta.namespace));
    near.map(|credential| (credential.namespace, credential.name)).collect()
}

/// A Terminating namespace must be able to empty.
pub fn is_in_reach(namespace: &Meta, mode: TeardownMode, own_namespace: &str) -> bool {
    mode.treatment_within(namespace, own_namespace) == Treatment::Drain && !namespace.is_deleting()
}
