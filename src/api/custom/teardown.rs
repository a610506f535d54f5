//! The Teardown kind.

use jiff::Timestamp;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use super::teardown_status::{
    Abandoned, AbandonedGroup, AwaitedOwner, Blocked, Deleted, Escalation, NextStep, ObjectReference, Phase,
    TeardownStatus, Widened,
};
use crate::api::keys;
use crate::api::meta::Meta;
use crate::api::user::User;

/// Whose deletion this is, and what people have decided about it.
#[derive(CustomResource, Clone, Debug, Default, Deserialize, Serialize, JsonSchema, PartialEq)]
#[kube(
    group = "orderly.dev",
    version = "v1alpha1",
    kind = "Teardown",
    category = "orderly",
    status = "TeardownStatus",
    doc = "The record of one namespace's deletion. Only Orderly can create one.",
    printcolumn = r#"{"name":"Namespace","type":"string","jsonPath":".spec.namespace.name"}"#,
    printcolumn = r#"{"name":"Phase","type":"string","jsonPath":".status.phase"}"#,
    printcolumn = r#"{"name":"Remaining","type":"integer","jsonPath":".status.remaining"}"#,
    printcolumn = r#"{"name":"Blocked","type":"integer","jsonPath":".status.blockedCount"}"#,
    printcolumn = r#"{"name":"Requester","type":"string","jsonPath":".spec.requester.username"}"#,
    printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#,
    printcolumn = r#"{"name":"Message","type":"string","jsonPath":".status.message"}"#
)]
#[serde(rename_all = "camelCase")]
pub struct TeardownSpec {
    /// The namespace. It cannot be edited.
    pub namespace: NamespaceRef,
    /// Only in a `ReleaseTeardown`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(skip)]
    pub release: Option<ReleaseRef>,
    /// Who asked for the deletion. Absent if the namespace went Terminating without Orderly. It cannot be edited.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub requester: Option<User>,
    /// When the deletion was asked for. It cannot be edited.
    #[schemars(with = "String")]
    pub requested_at: Timestamp,
    /// The propagation policy that the requester gave, for the namespace's DELETE or for each member of a release. It cannot be edited.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub propagation_policy: Option<Propagation>,
    /// What the cluster loses with this namespace, such as an APIService.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
    /// Decisions to give up on cleanup. Entries can be added, but not changed or removed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub abandon: Vec<Abandon>,
    /// `HandOver` lets the namespace go Terminating now, or lets Helm go on. `Cancel` stops the drain, and is final.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub action: Option<Action>,
    /// Why `action` was set.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub action_reason: Option<String>,
    /// Who set `action`. Orderly fills this in.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub action_by: Option<String>,
}

#[derive(Clone, Copy, Debug, Deserialize, Serialize, JsonSchema, PartialEq, Eq)]
pub enum Propagation {
    Background,
    Foreground,
    Orphan,
}

impl Propagation {
    /// The policy that an object's own finalizers ask for. A DELETE with any other policy removes them.
    pub fn asked_by(object: &Meta) -> Self {
        if object.has_finalizer("orphan") {
            Self::Orphan
        } else if object.has_finalizer("foregroundDeletion") {
            Self::Foreground
        } else {
            Self::Background
        }
    }
}

#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema, PartialEq)]
pub struct NamespaceRef {
    /// Its name.
    pub name: String,
    /// Its UID. A later namespace of the same name is another namespace.
    pub uid: String,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema, PartialEq)]
pub struct ReleaseRef {
    /// Its name.
    pub name: String,
    /// The UID of Helm's record. A later revision, or a later release of the same name, has another.
    pub uid: String,
}

/// A decision to give up on some cleanup. With only a reason, it covers everything.
#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema, PartialEq)]
pub struct Abandon {
    /// Why the cleanup is given up.
    pub reason: String,
    /// Covers only this API group; empty for the core group.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub group: Option<String>,
    /// Covers only this kind.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kind: Option<String>,
    /// Covers only objects in this namespace. A release can have namesakes in several.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    /// Covers only objects of this name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// Covers only this finalizer.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub finalizer: Option<String>,
    /// Who added the entry. Orderly fills this in.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub by: Option<String>,
}

#[derive(Clone, Copy, Debug, Deserialize, Serialize, JsonSchema, PartialEq, Eq)]
pub enum Action {
    HandOver,
    Cancel,
}

impl Teardown {
    /// A new record for this namespace.
    pub fn of(namespace: &Meta, requester: Option<User>, requested_at: Timestamp) -> Self {
        let spec = TeardownSpec {
            namespace: NamespaceRef { name: namespace.name.clone(), uid: namespace.uid.clone() },
            requester,
            requested_at,
            ..TeardownSpec::default()
        };
        let mut teardown = Self::new(&Self::name_for(namespace), spec);
        teardown.metadata.labels = Some([(keys::NAMESPACE.to_owned(), namespace.name.clone())].into());
        teardown
    }

    /// The name follows from the UID, so two replicas cannot create two records.
    pub fn name_for(namespace: &Meta) -> String {
        format!("{}-{}", namespace.name, namespace.uid.get(..8).unwrap_or(&namespace.uid))
    }

    pub fn name(&self) -> &str {
        self.metadata.name.as_deref().unwrap_or_default()
    }

    pub fn version(&self) -> &str {
        self.metadata.resource_version.as_deref().unwrap_or_default()
    }

    pub fn phase(&self) -> Phase {
        self.status.as_ref().map(|status| status.phase).unwrap_or_default()
    }

    /// See `TeardownStatus::resources`.
    pub fn resources(&self) -> &[String] {
        self.status.as_ref().map_or(&[], |status| &status.resources)
    }

    /// False for the one that a command keeps in memory.
    pub fn is_stored(&self) -> bool {
        self.metadata.uid.is_some()
    }

    /// Whether the drain has made no progress for a while.
    pub fn is_stalled(&self) -> bool {
        self.status.as_ref().is_some_and(|status| status.next_step.is_some())
    }

    pub fn is_cancelled(&self) -> bool {
        self.spec.action == Some(Action::Cancel)
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.metadata.annotations.as_ref()?.get(key).map(String::as_str)
    }

    /// Whether the namespace may go Terminating.
    pub fn is_released(&self) -> bool {
        !self.is_cancelled() && self.status.as_ref().is_some_and(|status| status.released_at.is_some())
    }
}
