//! The few fields that Orderly reads of some large built-in kinds. k8s-openapi's types would hold all the rest too.

use k8s_openapi::api::admissionregistration::v1::RuleWithOperations;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Selector;
use super::meta::{Meta, nullable};

/// Reads some fields of an untyped object. An object that does not fit reads as empty.
pub fn view<T: DeserializeOwned + Default>(object: &Value) -> T {
    T::deserialize(object).unwrap_or_default()
}

/// The `spec` of an object whose schema is not known.
pub fn spec_of(object: &Value) -> &Value {
    object.get("spec").unwrap_or(&Value::Null)
}

pub fn status_of<T: DeserializeOwned + Default>(object: &Value) -> T {
    object.get("status").map(view).unwrap_or_default()
}

#[derive(Default, Deserialize)]
pub struct TypeMeta {
    pub kind: String,
}

/// The status of any kind that follows the API conventions.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct CommonStatus {
    /// Custom kinds use this name for values of any type.
    pub phase: Value,
    #[serde(deserialize_with = "nullable")]
    conditions: Vec<Value>,
}

impl CommonStatus {
    pub fn conditions(&self) -> impl Iterator<Item = CommonCondition> {
        self.conditions.iter().map(view)
    }

    pub fn is_true(&self, condition: &str) -> bool {
        self.conditions().any(|found| found.r#type == condition && found.status == "True")
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct CommonCondition {
    pub r#type: String,
    pub status: String,
    pub reason: Option<String>,
    pub message: Option<String>,
    pub last_transition_time: Option<String>,
}

/// A `MutatingWebhookConfiguration` or a `ValidatingWebhookConfiguration`.
#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct WebhookConfiguration {
    pub metadata: Meta,
    #[serde(deserialize_with = "nullable")]
    pub webhooks: Vec<RegisteredWebhook>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RegisteredWebhook {
    pub name: String,
    pub failure_policy: String,
    pub client_config: Backend,
    #[serde(deserialize_with = "nullable")]
    pub rules: Vec<RuleWithOperations>,
    pub namespace_selector: Selector,
    pub object_selector: Selector,
    #[serde(deserialize_with = "nullable")]
    pub match_conditions: Vec<MatchCondition>,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct MatchCondition {
    pub name: String,
    pub expression: String,
}

/// Where a webhook or an APIService is served.
#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Backend {
    pub service: Option<ServiceReference>,
    /// Base64 of PEM.
    pub ca_bundle: String,
}

#[derive(Clone, Deserialize)]
pub struct ServiceReference {
    pub namespace: String,
    pub name: String,
}

#[derive(Deserialize)]
pub struct ApiService {
    /// Its name is `version.group`.
    pub metadata: Meta,
    pub spec: Backend,
}

#[derive(Deserialize)]
pub struct Crd {
    pub spec: CrdSpec,
    #[serde(default)]
    pub status: CommonStatus,
}

#[derive(Deserialize)]
pub struct CrdSpec {
    pub group: String,
    pub scope: String,
    pub names: CrdNames,
    pub versions: Vec<CrdVersion>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct CrdNames {
    pub kind: String,
    pub plural: String,
    pub singular: String,
    pub short_names: Vec<String>,
}

#[derive(Deserialize)]
pub struct CrdVersion {
    pub name: String,
    pub served: bool,
    pub storage: bool,
}
