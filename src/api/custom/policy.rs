//! The TeardownPolicy kind.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::api::{Condition, Selector};

/// Order and patience for the drains of the selected namespaces.
#[derive(CustomResource, Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[kube(
    group = "orderly.dev",
    version = "v1alpha1",
    kind = "TeardownPolicy",
    plural = "teardownpolicies",
    category = "orderly",
    status = "PolicyStatus",
    doc = "Adjusts the order and the timing of namespace drains. Most namespaces need none.",
    printcolumn = r#"{"name":"Ready","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].status"}"#,
    printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#
)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct TeardownPolicySpec {
    /// Selects namespaces by their labels; by default all.
    pub namespace_selector: Option<Selector>,
    /// Lists of kinds, deleted one list after another. Orders only the kinds it lists, with or without finalizers.
    #[serde(default)]
    pub waves: Vec<Vec<KindPattern>>,
    /// Fields by which one object names another. The one that names goes first.
    #[serde(default)]
    pub references: Vec<Reference>,
    /// An object awaited this long is reported as blocked. Default `2m`.
    pub blocked_after: Option<String>,
    /// The drain waits this long before its first deletion, and `orderly cancel` in that time loses nothing. By default it does not wait.
    pub start_after: Option<String>,
    /// After this long with no progress, the drain also deletes what the awaited objects are likely to wait for. Default `30s`.
    pub widen_after: Option<String>,
    /// After this long with no progress, the drain deletes everything but credentials and operators. Default `10m`.
    pub evict_after: Option<String>,
    /// After this long, Kubernetes is given whatever is left. With no value, a person decides.
    pub hand_over_after: Option<String>,
    /// The longest that a held DELETE or a Helm uninstall is kept waiting. Default `30m`.
    pub hold_for: Option<String>,
    /// Finalizers that are abandoned, on the record, as soon as they are reported as blocked.
    #[serde(default)]
    pub stale_finalizers: Vec<String>,
}

/// One kind, or several.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema, PartialEq, Eq)]
#[serde(deny_unknown_fields)]
pub struct KindPattern {
    /// The API group: empty for the core group, `*` for any.
    #[serde(default)]
    pub group: String,
    /// The kind, or `*` for the rest.
    pub kind: String,
}

/// A field by which one object names another.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Reference {
    /// The objects that name others, and go first.
    pub from: KindPattern,
    /// The field that holds the names, such as `spec.policies[]`.
    pub path: String,
    /// The objects that are named.
    pub to: KindPattern,
    /// The field that holds a named object's name. Where it is not given or not set, `metadata.name`.
    pub to_path: Option<String>,
}

/// Whether the policy is in force.
#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema, PartialEq)]
#[serde(rename_all = "camelCase", default)]
pub struct PolicyStatus {
    /// The generation that this status describes.
    pub observed_generation: Option<i64>,
    /// `Ready` is false if the policy is invalid, and so ignored.
    pub conditions: Vec<Condition>,
}
