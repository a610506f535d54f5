//! Kubernetes objects as data: Orderly's own kinds, the parts of other kinds that it reads, and every key.

pub mod builtin;
mod custom;
pub mod details;
pub mod error;
#[cfg(test)]
pub mod fixtures;
pub mod item;
pub mod keys;
pub mod meta;
pub mod resource;
pub mod rest_mapper;
mod selector;
pub mod user;

pub use self::builtin::{WebhookConfiguration, spec_of, status_of};
pub use self::custom::condition::{Condition, Readiness};
pub use self::custom::{crds, held_deletion, policy, release_teardown, rule, teardown, validation};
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

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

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
