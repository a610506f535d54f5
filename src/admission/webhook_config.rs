//! One item in `webhooks` of a webhook configuration: which requests the API server sends to a route.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::Serialize;
use serde_json::{Value, json};

use super::route::Route;
use crate::api::{FailurePolicy, Operator, Requirement, Selector, keys};

#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct WebhookConfig {
    pub name: String,
    rules: Vec<Value>,
    pub failure_policy: FailurePolicy,
    #[serde(skip_serializing_if = "Option::is_none")]
    namespace_selector: Option<Selector>,
    #[serde(skip_serializing_if = "Option::is_none")]
    object_selector: Option<Selector>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub match_conditions: Vec<MatchCondition>,
}

#[derive(Clone, Debug, Serialize)]
pub struct MatchCondition {
    name: &'static str,
    pub expression: String,
}

/// How the API server reaches Orderly.
#[derive(Clone, Debug)]
pub enum Address {
    Url(String),
    Service { namespace: String, name: String, port: u16 },
}

impl WebhookConfig {
    /// It fails open, and matches nothing until it is given a rule.
    pub fn new(name: &str) -> Self {
        Self { name: format!("{name}.{}", keys::GROUP), ..Self::default() }
    }

    /// `scope` is `Cluster`, `Namespaced` or `*`.
    pub fn rule(self, operations: &[&str], group: &str, resources: &[&str], scope: &str) -> Self {
        self.rule_for_groups(operations, &[group], resources, scope)
    }

    /// GKE Autopilot rejects a rule with `*` for both groups and resources, so "every kind" has to name the groups.
    pub fn rule_for_groups(mut self, operations: &[&str], groups: &[&str], resources: &[&str], scope: &str) -> Self {
        let rule = json!({"operations": operations, "apiGroups": groups, "apiVersions": ["*"], "resources": resources, "scope": scope});
        self.rules.push(rule);
        self
    }

    pub fn on_failure(self, failure_policy: FailurePolicy) -> Self {
        Self { failure_policy, ..self }
    }

    pub fn objects_labelled(self, key: &str) -> Self {
        Self { object_selector: Some(Selector::labelled(key)), ..self }
    }

    pub fn objects_with_label(self, key: &str, value: &str) -> Self {
        let selector = Selector { match_labels: [(key.to_owned(), value.to_owned())].into(), ..Selector::default() };
        Self { object_selector: Some(selector), ..self }
    }

    pub fn namespaces_labelled(self, key: &str) -> Self {
        Self { namespace_selector: Some(Selector::labelled(key)), ..self }
    }

    /// The selected namespaces, less the system's and Orderly's own.
    pub fn unprotected_namespaces(self, mut selector: Selector, own_namespace: &str) -> Self {
        let values = keys::SYSTEM_NAMESPACES.into_iter().chain([own_namespace]).map(str::to_owned).collect();
        let key = "kubernetes.io/metadata.name".to_owned();
        selector.match_expressions.push(Requirement { key, operator: Operator::NotIn, values });
        Self { namespace_selector: Some(selector), ..self }
    }

    /// Adds a match condition, in CEL.
    pub fn when(mut self, name: &'static str, expression: impl Into<String>) -> Self {
        self.match_conditions.push(MatchCondition { name, expression: expression.into() });
        self
    }

    /// Leaves out Orderly's own requests.
    pub fn unless_by(self, own_user: &str) -> Self {
        self.when("not-orderly", format!("request.userInfo.?username.orValue('') != {}", json!(own_user)))
    }

    /// The whole item. `ca_bundle` is PEM.
    pub(super) fn render(self, route: Route, address: &Address, ca_bundle: &str, secret: &str) -> Value {
        let path = if route.is_secret { format!("{}/{secret}", route.path) } else { route.path.to_owned() };
        let ca_bundle = BASE64_STANDARD.encode(ca_bundle);
        let client = match address {
            Address::Url(url) => json!({"url": format!("{url}{path}"), "caBundle": ca_bundle}),
            Address::Service { namespace, name, port } => {
                json!({"service": {"namespace": namespace, "name": name, "port": port, "path": path}, "caBundle": ca_bundle})
            }
        };
        let mut rendered = json!({
            "admissionReviewVersions": ["v1"],
            "sideEffects": if route.is_secret { "NoneOnDryRun" } else { "None" },
            "timeoutSeconds": route.timeout_seconds,
            "clientConfig": client,
        });
        // When a call fails under `failurePolicy: Fail`, the API server shows the whole URL to the client.
        let config = if route.is_secret { self.on_failure(FailurePolicy::Ignore) } else { self };
        json_patch::merge(&mut rendered, &json!(config));
        rendered
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_webhook_that_fails_open_has_the_secret_path() {
        for (is_secret, expected) in [(true, "Ignore"), (false, "Fail")] {
            let (route, address) = (Route { is_secret, ..Route::new("/a") }, Address::Url("https://localhost".into()));
            let config = WebhookConfig::new("a").on_failure(FailurePolicy::Fail);
            let rendered = config.render(route, &address, "", "SECRET");
            assert_eq!(rendered.to_string().contains("SECRET"), is_secret);
            assert_eq!(rendered["failurePolicy"], expected);
        }
    }
}
