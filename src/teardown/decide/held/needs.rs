//! What the cleanup of an object needs, as its DELETE shows it.

use std::collections::BTreeSet;

use jiff::Timestamp;
use k8s_openapi::api::rbac::v1::{RoleBinding, Subject};
use serde_json::Value;

use super::record::Holder;
use crate::api::{GroupKind, Meta, Propagation, User, is_built_in, keys, spec_of};
use crate::teardown::decide::finalizers::{FOREGROUND, has_third_party, third_party};
use crate::teardown::decide::mode::is_going;
use crate::teardown::decide::reasons::named::{Kind, credentials};
use crate::teardown::decide::{TeardownMode, Treatment};

/// A namespace and a name.
pub type Name = (String, String);

#[derive(Debug)]
pub struct Needs {
    pub holder: Holder,
    pub secrets: BTreeSet<Name>,
    pub accounts: BTreeSet<Name>,
    /// Under foreground deletion, the garbage collector takes the Secrets that it owns while its finalizer still runs.
    pub owned_secrets: bool,
}

/// A built-in object names Secrets and an account for its Pods or its traffic, and not for its finalizers.
pub fn can_be_holder(kind: &GroupKind) -> bool {
    !is_built_in(&kind.group) && kind.group != keys::GROUP
}

/// Hooks are deleted and made again by every upgrade. Kubernetes' default roles are not pruned.
pub fn can_be_held(object: &Meta) -> bool {
    !object.is_deleting()
        && !is_skipped(object)
        && !keys::HOOKS.iter().any(|key| object.annotations.contains_key(*key))
        && !object.labels.contains_key(keys::BOOTSTRAPPING)
}

pub fn is_skipped(object: &Meta) -> bool {
    object.label(keys::TEARDOWN) == Some("skip")
}

fn username((namespace, name): &Name) -> String {
    format!("system:serviceaccount:{namespace}:{name}")
}

impl Needs {
    /// None if it needs nothing. `object` is whole, with its `managedFields`.
    pub fn of(
        kind: &GroupKind,
        object: &Value,
        propagation: Option<Propagation>,
        requester: &User,
        now: Timestamp,
    ) -> Option<Self> {
        let meta = Meta::of(object).filter(|meta| can_be_holder(kind) && has_third_party(meta) && !is_skipped(meta))?;
        let [secrets, accounts] = [Kind::Secret, Kind::ServiceAccount].map(|kind| named(object, &meta, kind));
        let owned_secrets =
            propagation.map_or_else(|| meta.has_finalizer(FOREGROUND), |policy| policy == Propagation::Foreground);
        let holder = Holder {
            api_version: object.get("apiVersion")?.as_str()?.to_owned(),
            kind: kind.kind.clone(),
            managers: finalizer_managers(object, &meta),
            // An account that deletes the object itself is acting as the pruner.
            accounts: accounts.iter().map(username).filter(|account| *account != requester.username).collect(),
            namespace: meta.namespace,
            name: meta.name,
            uid: meta.uid,
            at: now,
        };
        let needs_any = owned_secrets || !secrets.is_empty() || !accounts.is_empty();
        needs_any.then_some(Self { holder, secrets, accounts, owned_secrets })
    }
}

/// A namespaced object holds only what is beside it. Otherwise a tenant could hold any Secret by naming it.
fn named(object: &Value, meta: &Meta, kind: Kind) -> BTreeSet<Name> {
    let all = credentials(spec_of(object), &meta.namespace).into_iter().map(|named| named.credential);
    let near = all.filter(|it| it.kind == kind && (meta.namespace.is_empty() || it.namespace == meta.namespace));
    near.map(|credential| (credential.namespace, credential.name)).collect()
}

fn finalizer_managers(object: &Value, meta: &Meta) -> Vec<String> {
    let keys: Vec<String> = third_party(meta).map(|finalizer| format!("v:{}", Value::from(&**finalizer))).collect();
    let entries = object.pointer("/metadata/managedFields").and_then(Value::as_array).into_iter().flatten();
    let wrote_one = |entry: &&Value| {
        let written = entry.pointer("/fieldsV1/f:metadata/f:finalizers");
        written.is_some_and(|written| keys.iter().any(|key| written.get(key).is_some()))
    };
    entries.filter(wrote_one).filter_map(|entry| Some(entry.get("manager")?.as_str()?.to_owned())).collect()
}

/// Whether a binding is for this account, or for the accounts of its namespace. Wider groups are not its own.
pub fn binds(binding: &RoleBinding, account: &Name) -> bool {
    binding.subjects.iter().flatten().any(|Subject { kind, name, namespace, .. }| match kind.as_str() {
        "User" => *name == username(account),
        "Group" => name.strip_prefix("system:serviceaccounts:") == Some(&account.0),
        _ => {
            let namespace = namespace.as_ref().filter(|given| !given.is_empty());
            *name == account.1 && namespace.or(binding.metadata.namespace.as_ref()) == Some(&account.0)
        }
    })
}

/// A drain keeps credentials by itself, and a Terminating namespace must be able to empty.
pub fn is_in_reach(namespace: &Meta, mode: TeardownMode, own_namespace: &str) -> bool {
    mode.treatment_within(namespace, own_namespace) == Treatment::Drain && !is_going(namespace)
}
