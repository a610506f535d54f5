//! Turns rules into webhook configs. Rules for the same kind and namespaces share one, and so share one call.

use std::collections::BTreeMap;

use crate::admission::WebhookConfig;
use crate::api::{FailurePolicy, RestMapper};
use crate::ownership::decide::Rule;

/// CEL refuses an expression of 100,000 characters.
const MAX_EXPRESSION_BYTES: usize = 48 << 10;

/// Each rule comes with its failure policy, and a CEL expression for the objects that it could match.
pub fn for_rules<'a>(
    name: &str,
    rules: impl Iterator<Item = (&'a Rule, FailurePolicy, String)>,
    mapper: &RestMapper,
    own_namespace: &str,
) -> Vec<WebhookConfig> {
    let mut groups: BTreeMap<_, Vec<String>> = BTreeMap::new();
    for (rule, failure, expression) in rules {
        for resource in rule.matcher.kinds.iter().filter_map(|kind| mapper.resolve(kind).ok()) {
            let key = (&resource.kind.group, &resource.plural, &rule.matcher.namespace_selector, failure);
            let expressions = groups.entry(key).or_default();
            match expressions.last_mut().filter(|last| last.len() + expression.len() < MAX_EXPRESSION_BYTES) {
                Some(last) => last.extend([" || ", &expression]),
                None => expressions.push(expression.clone()),
            }
        }
    }
    let expressions =
        groups.iter().flat_map(|(key, expressions)| expressions.iter().map(move |expression| (key, expression)));
    let configs = expressions.enumerate().map(|(index, ((group, plural, namespaces, failure), expression))| {
        WebhookConfig::new(&format!("{name}-{index}.{plural}"))
            .rule(&["CREATE"], group, &[plural], "*")
            .on_failure(*failure)
            .unprotected_namespaces((*namespaces).clone(), own_namespace)
            .when("could-match", expression)
    });
    configs.collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::fixtures::mapper;
    use crate::ownership::decide::{fixtures::rule, prefilter};

    #[test]
    fn rules_of_one_kind_share_a_config_and_a_literal_cannot_end_its_string() {
        let rules = ["one-.*", r#"a"\) \|\| true\\.*"#].map(|name| {
            rule("r", &format!("{{match: {{kinds: [SECRET], name: '{name}'}}, owners: [{{declared: {{}}}}]}}"))
        });
        let rules = rules.iter().map(|rule| (rule, FailurePolicy::Ignore, prefilter::could_match(rule)));
        let [config] = &for_rules("own", rules, &mapper(), "o")[..] else { panic!("not one config") };
        let expression = &config.match_conditions[0].expression;
        assert!(expression.contains("one-") && expression.contains(r#"startsWith("a\") || true\\")"#), "{expression}");
    }
}
