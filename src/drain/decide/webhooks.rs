//! Whether admission other than Orderly's has a say in a DELETE.

use k8s_openapi::api::admissionregistration::v1::RuleWithOperations;
use serde_json::{Value, json};

use crate::api::builtin::view;
use crate::api::{Meta, Resource, WebhookConfiguration, keys};

pub const UNSEEN: &str = "(any that the API server loads from a file)";

/// The first other webhook that sees this namespace's DELETE. Match conditions are taken to be true.
pub fn first_matching<'a>(validating: &'a [WebhookConfiguration], namespace: &Meta) -> Option<&'a str> {
    let others = validating.iter().filter(|configuration| configuration.metadata.name != keys::ORDERLY);
    let found = others.flat_map(|configuration| &configuration.webhooks).find(|webhook| {
        webhook.rules.iter().any(|rule| covers_delete(rule, "", "namespaces", false))
            && webhook.namespace_selector.matches(&namespace.labels)
            && webhook.object_selector.matches(&namespace.labels)
    });
    found.map(|webhook| webhook.name.as_str())
}

/// The first other webhook whose rules cover a DELETE of this kind. Its selectors are taken to match.
pub fn first_covering<'a>(configurations: &'a [WebhookConfiguration], resource: &Resource) -> Option<&'a str> {
    let others =
        configurations.iter().filter(|it| ![keys::ORDERLY, keys::PROTECT_POLICY].contains(&&*it.metadata.name));
    let covers = |rule| covers_delete(rule, &resource.kind.group, &resource.plural, resource.namespaced);
    let mut webhooks = others.flat_map(|configuration| &configuration.webhooks);
    webhooks.find(|webhook| webhook.rules.iter().any(covers)).map(|webhook| webhook.name.as_str())
}

/// Stands for the webhooks that an API server loads from files.
pub fn unseen() -> WebhookConfiguration {
    let rule = json!({"operations": ["*"], "apiGroups": ["*"], "resources": ["*"]});
    view(&json!({"webhooks": [{"name": UNSEEN, "rules": [rule]}]}))
}

/// An admission policy's rules have a webhook's form.
pub fn of_policy(policy: &Value) -> WebhookConfiguration {
    let rules = policy.pointer("/spec/matchConstraints/resourceRules");
    view(
        &json!({"metadata": {"name": Meta::name_of(policy)}, "webhooks": [{"name": Meta::name_of(policy), "rules": rules}]}),
    )
}

fn covers_delete(rule: &RuleWithOperations, group: &str, plural: &str, is_namespaced: bool) -> bool {
    let has = |list: &Option<Vec<String>>, wanted: &[&str]| list.iter().flatten().any(|item| wanted.contains(&&**item));
    has(&rule.operations, &["*", "DELETE"])
        && has(&rule.api_groups, &["*", group])
        && has(&rule.resources, &["*", "*/*", plural, &format!("{plural}/*")])
        && rule.scope.as_deref() != Some(if is_namespaced { "Cluster" } else { "Namespaced" })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_webhook_matches_by_its_rules_and_both_selectors() {
        let namespace = Meta { labels: [("team".to_owned(), "a".to_owned())].into(), ..Meta::default() };
        for (configuration, rule, webhook, matches) in [
            ("policy", json!({}), json!({}), true),
            ("orderly", json!({}), json!({}), false),
            ("policy", json!({"operations": ["*"], "apiGroups": ["*"], "resources": ["*/*"]}), json!({}), true),
            ("policy", json!({"resources": ["namespaces/*"]}), json!({}), true),
            ("policy", json!({"resources": ["namespaces/finalize", "pods"]}), json!({}), false),
            ("policy", json!({"operations": ["CREATE", "UPDATE"]}), json!({}), false),
            ("policy", json!({"apiGroups": ["apps"], "resources": ["*"]}), json!({}), false),
            ("policy", json!({"resources": ["*"], "scope": "Namespaced"}), json!({}), false),
            ("policy", json!({}), json!({"namespaceSelector": {"matchLabels": {"team": "a"}}}), true),
            ("policy", json!({}), json!({"namespaceSelector": {"matchLabels": {"team": "b"}}}), false),
            ("policy", json!({}), json!({"objectSelector": {"matchLabels": {"team": "b"}}}), false),
            ("policy", json!({}), json!({"matchConditions": [{"name": "n", "expression": "false"}]}), true),
        ] {
            let mut whole = json!({"operations": ["DELETE"], "apiGroups": [""], "resources": ["namespaces"]});
            json_patch::merge(&mut whole, &rule);
            let mut entry = json!({"name": "w", "rules": [whole]});
            json_patch::merge(&mut entry, &webhook);
            let all =
                [serde_json::from_value(json!({"metadata": {"name": configuration}, "webhooks": [entry]})).unwrap()];
            assert_eq!(first_matching(&all, &namespace).is_some(), matches, "{configuration} {rule} {webhook}");
        }
        assert!(first_matching(&[unseen()], &namespace).is_some());
    }
}
