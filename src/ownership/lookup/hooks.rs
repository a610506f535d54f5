//! What still needs a Helm hook that is not a Job: no Pod names the Role or the binding by which it works.

use std::sync::Arc;

use serde_json::Value;

use super::{Found, LookupBatch, OwnerLookup};
use crate::api::{GroupKind, Meta, keys};
use crate::inventory::Scope;
use crate::k8s::Result;
use crate::k8s::kinds::SERVICE_ACCOUNTS;
use crate::ownership::decide::{OwnerState, Target, left_alone};
use crate::relations::rbac::{Account, Binding, Subject};
use crate::relations::{kinds, usage};

pub fn is_running_hook(kind: &GroupKind, meta: &Meta, object: &Value) -> bool {
    let is_hook = kinds::can_run(kind) && meta.annotations.contains_key(keys::HELM_HOOK);
    // One that `orderly restore` put back is suspended for good.
    let is_restored = left_alone::kept(meta).is_some() && object.pointer("/spec/suspend") == Some(&Value::Bool(true));
    is_hook && !is_restored && !kinds::has_finished(object)
}

impl OwnerLookup {
    pub(super) async fn running_hook(&self, namespace: &str) -> Found<OwnerState> {
        let mut found = OwnerState::Absent;
        for resource in usage::users().iter().filter(|resource| kinds::can_run(&resource.kind)) {
            let note = |(meta, object): (Meta, Value)| {
                if is_running_hook(&resource.kind, &meta, &object) {
                    found = OwnerState::present(&format!("the hook {}/{}", resource.kind.kind, meta.name));
                }
            };
            self.cluster.each(resource, &Scope::within(namespace), note).await?;
        }
        Ok(found)
    }
}

impl LookupBatch<'_> {
    /// Not kept for the batch: they must be newer than the other reads that the deletion rests on.
    async fn bindings(&self, namespace: &str) -> Result<Arc<[Binding]>> {
        let read = async { self.owners.cluster.bindings(namespace).await.map(Arc::from) };
        self.owners.shared.bindings.read(namespace.to_owned(), read).await
    }

    /// A binding stays if it is not a hook of this release, if a workload still runs as one of its accounts, or if
    /// it binds users or groups, of whom nothing shows whether they still need it.
    pub(super) async fn granted(&self, object: &Target, release: &str) -> Found<OwnerState> {
        let mut bindings = vec![self.bindings(&object.namespace).await?];
        if object.kind == SERVICE_ACCOUNTS.kind {
            bindings.push(self.bindings("").await?);
        }
        let itself = Subject::Account(Account { namespace: object.namespace.clone(), name: object.name.clone() });
        let is_part = |binding: &&Binding| match object.kind.kind.as_str() {
            "Role" => binding.role() == (&*object.namespace, &*object.name),
            "RoleBinding" => binding.metadata.name == object.name,
            _ => binding.subjects().any(|subject| subject == itself),
        };
        for binding in bindings.iter().flat_map(|list| list.iter()).filter(is_part) {
            let meta = &binding.metadata;
            let is_hook = meta.annotations.contains_key(keys::HELM_HOOK)
                && meta.label(keys::INSTANCE).unwrap_or_default() == release;
            if !is_hook || left_alone::kept(meta).is_some() {
                return Ok(OwnerState::present(&format!("the binding {}", meta.name)));
            }
            for subject in binding.subjects() {
                let found = match subject {
                    Subject::Account(Account { namespace, name }) => {
                        let account = Target { kind: SERVICE_ACCOUNTS.kind.clone(), namespace, name };
                        self.lasting_workload(&account, "").await?
                    }
                    _ if object.kind == SERVICE_ACCOUNTS.kind => continue,
                    Subject::User(name) => OwnerState::present(&format!("the user {name}")),
                    Subject::Group(name) | Subject::AllAccounts(name) => {
                        OwnerState::present(&format!("the group {name}"))
                    }
                    Subject::AccountsOf(namespace) => {
                        OwnerState::present(&format!("the group of {namespace}'s ServiceAccounts"))
                    }
                };
                if found != OwnerState::Absent {
                    return Ok(found);
                }
            }
        }
        Ok(OwnerState::Absent)
    }
}
