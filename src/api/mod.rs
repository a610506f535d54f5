//! Kubernetes objects as data: Orderly's own kinds, the parts of other kinds that it reads, and every key.

pub mod builtin;
pub mod crds;
pub mod details;
pub mod error;
#[cfg(test)]
pub mod fixtures;
pub mod held_deletion;
pub mod item;
pub mod keys;
pub mod meta;
pub mod policy;
pub mod release_teardown;
pub mod resource;
pub mod rest_mapper;
pub mod rule;
mod selector;
pub mod teardown;
pub mod user;
pub mod validation;

pub use self::builtin::{WebhookConfiguration, spec_of, status_of};
pub use self::error::Unlisted;
pub use self::held_deletion::{HeldDeletion, HeldDeletionSpec};
pub use self::item::Item;
pub use self::meta::{GroupKind, Labels, Meta, OwnerRef, PartialObjectMetadata};
pub use self::resource::{Resource, is_built_in};
pub use self::rest_mapper::{NotServed, RestMapper};
pub use self::rule::{Budget, Collect, FailurePolicy, Match, Mode, Outage, RuleStatus, SecretKeyRef, TypeRef, Watch};
pub use self::teardown::{
    Abandon, Abandoned, Blocked, Deleted, ObjectReference, Phase, Propagation, Teardown, TeardownSpec, TeardownStatus,
};
pub use self::user::User;
pub use self::validation::{FieldErrors, parse_spec};

use std::collections::BTreeMap;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::util::text;

/// A Kubernetes label selector. An empty one selects everything.
#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema, PartialEq, Eq, PartialOrd, Ord)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Selector {
    /// Labels that must have exactly these values.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub match_labels: BTreeMap<String, String>,
    /// Requirements that must all hold.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub match_expressions: Vec<Requirement>,
}

/// One requirement on a label.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema, PartialEq, Eq, PartialOrd, Ord)]
#[serde(deny_unknown_fields)]
pub struct Requirement {
    /// The label's key.
    pub key: String,
    /// How the label relates to `values`.
    pub operator: Operator,
    /// The values for `In` and `NotIn`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub values: Vec<String>,
}

#[derive(Clone, Copy, Debug, Deserialize, Serialize, JsonSchema, PartialEq, Eq, PartialOrd, Ord)]
pub enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
}

/// One aspect of an object's state.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema, PartialEq)]
#[serde(rename_all = "camelCase")]
pub struct Condition {
    /// Always `Ready`.
    pub r#type: String,
    /// `True` or `False`.
    pub status: String,
    /// `Active`, `Invalid`, `KindNotServed` or `Halted`.
    pub reason: String,
    /// The reason, in words.
    pub message: String,
    /// When `status` last changed.
    #[schemars(with = "String")]
    pub last_transition_time: Timestamp,
}

/// The reason of a `Ready` condition that is true.
pub const ACTIVE: &str = "Active";

/// The conditions of a rule or a policy. The time of the last transition is taken from `before`.
pub fn ready_conditions(before: &[Condition], reason: &str, message: &str, now: Timestamp) -> Vec<Condition> {
    let status = if reason == ACTIVE { "True" } else { "False" };
    let since =
        before.iter().find(|condition| condition.status == status).map(|condition| condition.last_transition_time);
    vec![Condition {
        r#type: "Ready".to_owned(),
        status: status.to_owned(),
        reason: reason.to_owned(),
        message: text::excerpt(message, 2000),
        last_transition_time: since.unwrap_or_else(|| Timestamp::from_second(now.as_second()).unwrap_or(now)),
    }]
}
