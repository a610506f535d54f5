//! The OwnershipRule kind.
//!
//! A digest of `match` and `owners` is stored, so a field of those that is not set must not be serialized.

use std::collections::BTreeMap;

use jiff::Timestamp;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::api::meta::GroupKind;
use crate::api::{Condition, Selector};

/// Which objects the rule covers, who owns them, and when they are collected.
#[derive(CustomResource, Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[kube(
    group = "orderly.dev",
    version = "v1alpha1",
    kind = "OwnershipRule",
    category = "orderly",
    status = "RuleStatus",
    doc = "Gives generated objects an owner, so that they go when it goes.",
    printcolumn = r#"{"name":"Mode","type":"string","jsonPath":".spec.mode"}"#,
    printcolumn = r#"{"name":"Ready","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].status"}"#,
    printcolumn = r#"{"name":"Reason","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].reason"}"#,
    printcolumn = r#"{"name":"Owned","type":"integer","jsonPath":".status.owned"}"#,
    printcolumn = r#"{"name":"Ownerless","type":"integer","jsonPath":".status.ownerless"}"#,
    printcolumn = r#"{"name":"Collected","type":"integer","jsonPath":".status.collected"}"#,
    printcolumn = r#"{"name":"Matched","type":"integer","jsonPath":".status.matched"}"#,
    printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#
)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct OwnershipRuleSpec {
    /// Which objects the rule covers. All that is given must hold. Only metadata is read.
    pub r#match: Match,
    /// Who may own a matched object. The first that is present wins. A rule with none only enforces.
    #[serde(default)]
    pub owners: Vec<Owner>,
    /// `Report` changes nothing. `Adopt` links and collects. `Warn` and `Deny` also enforce on CREATE.
    #[serde(default)]
    pub mode: Mode,
    /// Requesters that `Warn` and `Deny` let through.
    pub exempt: Option<Exempt>,
    /// With `Fail`, `Deny` also refuses while Orderly is down or an owner is unknown.
    #[serde(default)]
    pub failure_policy: FailurePolicy,
    /// When objects with no owner reference are deleted, and whether a copy is saved first.
    pub collect: Option<Collect>,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Match {
    /// The kinds of object.
    pub kinds: Vec<TypeRef>,
    /// Selects by the labels of the object's namespace.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub namespace_selector: Option<Selector>,
    /// Selects by the object's labels.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub object_selector: Option<Selector>,
    /// A regular expression for the whole name. Named groups become `$(group)` in templates.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// Labels that must be present, each with a regular expression for its whole value.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, String>,
    /// Annotations that must be present, each with a regular expression for its whole value.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub annotations: BTreeMap<String, String>,
}

/// A kind, as a manifest spells it.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema, PartialEq, Eq, Hash)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct TypeRef {
    /// Such as `v1` or `batch/v1`. If this version is not served, the group's preferred one is used.
    pub api_version: String,
    /// Such as `Secret`.
    pub kind: String,
}

impl TypeRef {
    pub fn new(api_version: &str, kind: &str) -> Self {
        Self { api_version: api_version.to_owned(), kind: kind.to_owned() }
    }

    pub fn group_kind(&self) -> GroupKind {
        GroupKind::of(&self.api_version, &self.kind)
    }
}

/// One possible owner. Give exactly one field.
#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Owner {
    /// A Kubernetes object, found by name or by labels.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub object: Option<ObjectOwner>,
    /// The object that the annotation `orderly.dev/owner` names, such as `deployment/web`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub declared: Option<NoOptions>,
    /// The Pod that made the CREATE request, or one of its controllers.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub requester: Option<RequesterOwner>,
    /// A Helm release, present while it has a record. For a Job or a Pod, the newest must not be `uninstalled`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub helm_release: Option<HelmReleaseOwner>,
    /// Anything in the cluster that names the object, or the Helm release that installed it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub used_by: Option<NoOptions>,
    /// Something outside the cluster, present while a GET gives 2xx.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub external: Option<ExternalOwner>,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NoOptions {}

#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ObjectOwner {
    /// The owner's API version, such as `batch/v1`.
    pub api_version: String,
    /// The owner's kind.
    pub kind: String,
    /// A template for the owner's name. Give this or `labels`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// Templates for label values. Any object that has them all is a tracked owner.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, String>,
    /// A template for the owner's namespace; by default the object's own. An owner in another namespace is tracked.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    /// Tracks the owner and sets no reference, so that the object outlasts the owner's finalizers.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub track: bool,
    /// Fields of the owner, such as `spec.secretName`, each with a template for the value that it must have.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub r#where: BTreeMap<String, String>,
    /// The rule is `Ready` even if this kind is not installed.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub optional: bool,
}

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RequesterOwner {
    /// `Pod`, or the kind up to which its controllers are followed, such as `Job` or `Deployment`.
    pub kind: String,
}

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct HelmReleaseOwner {
    /// A template for the release's name.
    pub name: String,
    /// A template for the namespace of the release's records; by default the object's own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
}

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ExternalOwner {
    /// A template for the owner's URL. The scheme and host must be literal. Redirects are not followed.
    pub url: String,
    /// A literal URL on the same host that gives 2xx only with a working token. Without that, a 404 or 410 proves nothing.
    pub canary_url: String,
    /// A bearer token, in a Secret of Orderly's namespace.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub token_secret_ref: Option<SecretKeyRef>,
    /// The CA certificates to trust, as PEM or as base64 of PEM; by default the system's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ca_bundle: Option<String>,
    /// How often each owner is asked for. Default `10m`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub interval: Option<String>,
}

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema, PartialEq, Eq, Hash)]
#[serde(deny_unknown_fields)]
pub struct SecretKeyRef {
    /// The Secret's name.
    pub name: String,
    /// The key that holds the token.
    pub key: String,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize, JsonSchema, PartialEq, Eq)]
pub enum Mode {
    Report,
    #[default]
    Adopt,
    Warn,
    Deny,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize, JsonSchema, PartialEq, Eq, PartialOrd, Ord)]
pub enum FailurePolicy {
    #[default]
    Ignore,
    Fail,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Exempt {
    /// User names, such as `system:serviceaccount:ci:deployer`.
    #[serde(default)]
    pub users: Vec<String>,
    /// Group names.
    #[serde(default)]
    pub groups: Vec<String>,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Collect {
    /// How long an owner that was seen must have been gone. Default `1m`.
    pub owner_gone_for: Option<String>,
    /// How long an object whose owner was never seen is kept. With no value it is reported and never deleted.
    pub never_owned_for: Option<String>,
    /// Past this many deletions in an hour, the rule stops deleting until it is edited. Default 1000.
    pub max_per_hour: Option<u32>,
    /// Keeps a copy of each deleted object for this long, such as `7d`, for `orderly restore`. No copy, no deletion.
    pub save_for: Option<String>,
}

/// What the rule is doing.
#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema, PartialEq)]
#[serde(rename_all = "camelCase", default)]
pub struct RuleStatus {
    /// The generation that this status describes.
    pub observed_generation: Option<i64>,
    /// `Ready` is true while the rule is in force.
    pub conditions: Vec<Condition>,
    /// Objects that the rule matches, including those that it leaves alone.
    pub matched: u32,
    /// Matched objects that have an owner.
    pub owned: u32,
    /// Matched objects whose owners are all absent.
    pub ownerless: u32,
    /// Matched objects whose owner could not be looked up.
    pub unknown: u32,
    /// Objects that the collector has deleted under this rule.
    pub collected: u64,
    /// The last hour's deletions, counted against `maxPerHour`.
    pub budget: Option<Budget>,
    /// When Orderly was watching the rule's objects. An owner's absence at any other time does not count.
    pub watch: Option<Watch>,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema, PartialEq)]
#[serde(default)]
pub struct Watch {
    /// The last generation of the rule that was seen.
    pub generation: i64,
    /// A digest of its `match` and `owners`.
    pub digest: String,
    /// Since when the rule has been in force with that digest.
    #[schemars(with = "String")]
    pub since: Timestamp,
    /// The times since then in which no replica led. One is dropped once a longer one follows.
    pub outages: Vec<Outage>,
}

/// A time in which no replica led.
#[derive(Clone, Copy, Debug, Deserialize, Serialize, JsonSchema, PartialEq)]
pub struct Outage {
    /// When it ended.
    #[schemars(with = "String")]
    pub ended: Timestamp,
    /// How long it lasted.
    pub seconds: u32,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema, PartialEq)]
#[serde(rename_all = "camelCase", default)]
pub struct Budget {
    /// The generation that the count belongs to. An edit starts a new count.
    pub generation: i64,
    /// Whether the rule has stopped deleting.
    pub halted: bool,
    /// Deletions by the minute, each written before it is made.
    pub spent: Vec<Spent>,
}

/// The deletions of one minute.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema, PartialEq)]
pub struct Spent {
    /// The start of the minute.
    #[schemars(with = "String")]
    pub at: Timestamp,
    /// How many.
    pub count: u32,
}
