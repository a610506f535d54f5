//! Whether admission other than Orderly's has a say in a DELETE.

use k8s_openapi::api::admissionregistration::v1::RuleWithOperations;
use serde_json::{Value, json};

use crate::api::builtin::{RegisteredWebhook, view};
use crate::api::{Meta, Resource, WebhookConfiguration, keys};
use crate::relations::kinds::is_namespace;

pub const UNSEEN: &str = "(any that the API server loads from a file)";

/// The first other webhook that sees this object's DELETE. Match conditions are taken to be true.
/// It takes all of the object's labels, and its Namespace if it has one.
pub fn first_matching<'a>(
    all: &'a [WebhookConfiguration],
    resource: &Resource,
    object: &Meta,
    namespace: Option<&Meta>,
) -> Option<&'a str> {
    let namespace = namespace.or(is_namespace(&resource.kind).then_some(object));
    let selects = |webhook: &&RegisteredWebhook| {
        webhook.object_selector.matches(&object.labels)
            && namespace.is_none_or(|it| webhook.namespace_selector.matches(&it.labels))
    };
    covering(all, resource).find(selects).map(|webhook| webhook.name.as_str())
}

/// The first other webhook that may see the DELETE of any object of this kind.
pub fn first_covering<'a>(all: &'a [WebhookConfiguration], resource: &Resource) -> Option<&'a str> {
    covering(all, resource).next().map(|webhook| webhook.name.as_str())
}

fn covering<'a>(all: &'a [WebhookConfiguration], resource: &Resource) -> impl Iterator<Item = &'a RegisteredWebhook> {
    let others = all.iter().filter(|it| ![keys::ORDERLY, keys::PROTECT_POLICY].contains(&&*it.metadata.name));
    let webhooks = others.flat_map(|configuration| &configuration.webhooks);
    webhooks.filter(|webhook| webhook.rules.iter().any(|rule| covers_delete(rule, resource)))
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

fn covers_delete(rule: &RuleWithOperations, Resource { kind, plural, namespaced, .. }: &Resource) -> bool {
    let has = |list: &Option<Vec<String>>, wanted: &[&str]| list.iter().flatten().any(|item| wanted.contains(&&**item));
    has(&rule.operations, &["*", "DELETE"])
        && has(&rule.api_groups, &["*", &kind.group])
        && has(&rule.resources, &["*", "*/*", plural, &format!("{plural}/*")])
        && rule.scope.as_deref() != Some(if *namespaced { "Cluster" } else { "Namespaced" })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_webhook_matches_by_its_rules_and_both_selectors() {
        let namespace = Meta { labels: [("team".to_owned(), "a".to_owned())].into(), ..Meta::default() };
        let namespaces = Resource::new("v1", "Namespace", "namespaces", false);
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
            assert_eq!(
                first_matching(&all, &namespaces, &namespace, None).is_some(),
                matches,
                "{configuration} {rule} {webhook}"
            );
        }
        assert!(first_matching(&[unseen()], &namespaces, &namespace, None).is_some());
    }
}
