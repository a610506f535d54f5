//! What still needs a Helm hook that is not a Job: no Pod names the Role or the binding by which it works.

use k8s_openapi::api::rbac::v1::{RoleBinding, Subject};
use serde_json::Value;

use super::{Found, LookupBatch, OwnerLookup};
use crate::api::builtin::view;
use crate::api::{Meta, keys};
use crate::k8s::Scope;
use crate::k8s::kinds::{CLUSTER_ROLE_BINDINGS, ROLE_BINDINGS, SERVICE_ACCOUNTS};
use crate::ownership::decide::{OwnerState, Target, left_alone, usage};

impl OwnerLookup {
    pub(super) async fn running_hook(&self, namespace: &str) -> Found<OwnerState> {
        let mut found = OwnerState::Absent;
        for resource in usage::users().iter().filter(|resource| usage::can_run(&resource.kind)) {
            let note = |object: Value| {
                let Some(hook) = Meta::of(&object).filter(|meta| meta.annotations.contains_key(keys::HELM_HOOK)) else {
                    return;
                };
                // One that `orderly restore` put back is suspended for good.
                let is_restored =
                    left_alone::kept(&hook).is_some() && object.pointer("/spec/suspend") == Some(&Value::Bool(true));
                if !is_restored && !usage::has_finished(&object) {
                    found = OwnerState::present(&format!("the hook {}/{}", resource.kind.kind, hook.name));
                }
            };
            self.cluster.each_object(resource, &Scope::within(namespace), note).await?;
        }
        Ok(found)
    }
}

impl LookupBatch<'_> {
    /// A binding stays if it is not a hook of this release, or if a workload still runs as one of its accounts.
    pub(super) async fn granted(&self, object: &Target, release: &str) -> Found<OwnerState> {
        let mut bindings: Vec<RoleBinding> =
            self.owners.cluster.list(&ROLE_BINDINGS, &Scope::within(&object.namespace)).await?;
        if object.kind == SERVICE_ACCOUNTS.kind {
            let everywhere: Vec<Value> = self.owners.cluster.objects(&CLUSTER_ROLE_BINDINGS, &Scope::all()).await?;
            let as_binding = |found: Value| RoleBinding {
                subjects: found.get("subjects").map(view),
                metadata: found.get("metadata").map(view).unwrap_or_default(),
                ..RoleBinding::default()
            };
            bindings.extend(everywhere.into_iter().map(as_binding));
        }
        for RoleBinding { metadata, role_ref, subjects } in bindings {
            let meta = Meta::from(metadata);
            let accounts = subjects.into_iter().flatten().filter(|subject| subject.kind == "ServiceAccount");
            let account = |subject: Subject| Target {
                kind: SERVICE_ACCOUNTS.kind.clone(),
                namespace: subject.namespace.unwrap_or_else(|| meta.namespace.clone()),
                name: subject.name,
            };
            let accounts: Vec<Target> = accounts.map(account).collect();
            let is_part = match object.kind.kind.as_str() {
                "Role" => role_ref.kind == "Role" && role_ref.name == object.name,
                "RoleBinding" => meta.name == object.name,
                _ => accounts.contains(object),
            };
            if !is_part {
                continue;
            }
            let is_hook = meta.annotations.contains_key(keys::HELM_HOOK)
                && meta.label(keys::INSTANCE).unwrap_or_default() == release;
            if !is_hook || left_alone::kept(&meta).is_some() {
                return Ok(OwnerState::present(&format!("the binding {}", meta.name)));
            }
            for account in &accounts {
                if let found @ OwnerState::Present(_) = self.still_used(account, "").await? {
                    return Ok(found);
                }
            }
        }
        Ok(OwnerState::Absent)
    }
}
