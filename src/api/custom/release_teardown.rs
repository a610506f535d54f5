//! The `ReleaseTeardown` kind.
//!
//! It has a Teardown's fields and one more, so the code reads both kinds into a `Teardown`.

use jiff::Timestamp;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::teardown::ReleaseRef;
use crate::api::{Meta, Teardown, TeardownSpec, TeardownStatus, User, keys};

/// Whose uninstall this is, and what people have decided about it.
#[derive(CustomResource, Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[kube(
    group = "orderly.dev",
    version = "v1alpha1",
    kind = "ReleaseTeardown",
    category = "orderly",
    status = "TeardownStatus",
    doc = "The record of one Helm release's uninstall. Only Orderly can create one.",
    printcolumn = r#"{"name":"Namespace","type":"string","jsonPath":".spec.namespace.name"}"#,
    printcolumn = r#"{"name":"Release","type":"string","jsonPath":".spec.release.name"}"#,
    printcolumn = r#"{"name":"Phase","type":"string","jsonPath":".status.phase"}"#,
    printcolumn = r#"{"name":"Remaining","type":"integer","jsonPath":".status.remaining"}"#,
    printcolumn = r#"{"name":"Requester","type":"string","jsonPath":".spec.requester.username"}"#,
    printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#,
    printcolumn = r#"{"name":"Message","type":"string","jsonPath":".status.message"}"#
)]
pub struct ReleaseTeardownSpec {
    /// The Helm release, whose record is in `namespace`. It cannot be edited.
    pub release: ReleaseRef,
    #[serde(flatten)]
    pub teardown: TeardownSpec,
}

impl Teardown {
    /// A new record for the release whose newest Helm record is `record`.
    pub fn of_release(namespace: &Meta, record: &Meta, requester: User, requested_at: Timestamp) -> Self {
        let (name, uid) = (record.label("name").unwrap_or_default().to_owned(), record.uid.clone());
        let mut teardown = Self::of(namespace, Some(requester), requested_at);
        teardown.metadata.name = Some(Self::name_for_release(record));
        teardown.metadata.labels.get_or_insert_default().insert(keys::RELEASE.to_owned(), name.clone());
        teardown.spec.release = Some(ReleaseRef { name, uid });
        teardown
    }

    pub fn name_for_release(record: &Meta) -> String {
        let (name, uid) = (record.label("name").unwrap_or_default(), record.uid.get(..8).unwrap_or(&record.uid));
        format!("{}.{name}-{uid}", record.namespace)
    }

    /// Whether nothing more will happen to it. The drain of a release that was rolled back ends as `Cancelled`.
    pub fn is_closed(&self) -> bool {
        self.status.as_ref().is_some_and(|status| status.phase.is_completed() || status.completed_at.is_some())
    }
}

impl TeardownSpec {
    /// What is being deleted, for people.
    pub fn subject(&self) -> String {
        match &self.release {
            Some(release) => format!("release {}", release.name),
            None => format!("namespace {}", self.namespace.name),
        }
    }

    /// How `orderly status` and the other commands name it.
    pub fn argument(&self) -> String {
        argument(&self.namespace.name, self.release.as_ref().map(|release| &*release.name))
    }

    /// As kubectl takes it.
    pub fn kind(&self) -> &'static str {
        if self.release.is_some() { "releaseteardown" } else { "teardown" }
    }
}

pub fn argument(namespace: &str, release: Option<&str>) -> String {
    release.map_or_else(|| namespace.to_owned(), |release| format!("--release {release} -n {namespace}"))
}
