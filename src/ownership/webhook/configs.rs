//! Turns rules into webhook configs. Rules for the same kind and namespaces share one, and so share one call.

use std::collections::{BTreeMap, BTreeSet};

use super::Context;
use crate::admission::WebhookConfig;
use crate::api::{FailurePolicy, RestMapper, Selector};
use crate::ownership::decide::{Rule, prefilter};

/// CEL refuses an expression of 100,000 characters.
const MAX_EXPRESSION_BYTES: usize = 48 << 10;

/// The most that the fail-open configs of one webhook take. `RuleSet` bounds the others, and etcd the sum.
const MAX_OPEN_BYTES: usize = 300 << 10;

/// The CEL expressions for each group and resource, namespace selector and failure policy.
type Groups<'a> = BTreeMap<(&'a str, &'a str, &'a Selector, FailurePolicy), Vec<String>>;

/// Each rule comes with its failure policy, and a CEL expression for the objects that it could match.
///
/// If that is too much to register, the API server filters less, and Orderly's own matching does the rest.
/// A config that fails closed is never widened, since it would refuse more while Orderly is down.
pub fn for_rules<'a>(
    name: &str,
    rules: impl Iterator<Item = (&'a Rule, FailurePolicy, String)>,
    context: &Context,
) -> Vec<WebhookConfig> {
    let (mapper, own_namespace) = (&context.discovery.cached(), &context.own_namespace);
    let (open, closed): (Vec<_>, Vec<_>) = rules.partition(|(_, failure, _)| *failure == FailurePolicy::Ignore);
    let everywhere = Selector::default();
    let by_kind = grouped(&open, Some(&everywhere), mapper);
    let kinds: BTreeSet<(&str, &str)> = by_kind.keys().map(|(group, plural, ..)| (*group, *plural)).collect();
    let fitting = [grouped(&open, None, mapper), by_kind].into_iter().find(|groups| size(groups) <= MAX_OPEN_BYTES);
    let unfiltered = fitting.is_none().then(|| {
        let config =
            WebhookConfig::new(&format!("{name}-all")).unprotected_namespaces(everywhere.clone(), own_namespace);
        kinds.iter().fold(config, |config, (group, plural)| config.resources(&["CREATE"], group, &[plural]))
    });
    let mut groups = grouped(&closed, None, mapper);
    groups.extend(fitting.into_iter().flatten());
    let expressions =
        groups.iter().flat_map(|(key, expressions)| expressions.iter().map(move |expression| (key, expression)));
    let configs = expressions.enumerate().map(|(index, ((group, plural, namespaces, failure), expression))| {
        WebhookConfig::new(&format!("{name}-{index}.{plural}"))
            .resources(&["CREATE"], group, &[plural])
            .on_failure(*failure)
            .unprotected_namespaces((*namespaces).clone(), own_namespace)
            .when("could-match", expression)
    });
    configs.chain(unfiltered).collect()
}

/// For the kinds of the rules that act, whatever their selectors. None if there are no such kinds.
pub fn for_adopted_kinds(name: &str, operation: &str, context: &Context) -> Option<WebhookConfig> {
    let (rules, mapper) = context.snapshot();
    let kinds = rules.rules().filter(|rule| rule.acts()).flat_map(|rule| &rule.matcher.kinds);
    let kinds: Vec<_> = kinds.filter_map(|kind| mapper.resolve(kind).ok()).collect();
    let config = WebhookConfig::new(name).unprotected_namespaces(Selector::default(), &context.own_namespace);
    Some(config.only_if(!kinds.is_empty())?.kinds(&[operation], kinds))
}

/// `namespaces` takes the place of each rule's own selector.
fn grouped<'a>(
    rules: &'a [(&Rule, FailurePolicy, String)],
    namespaces: Option<&'a Selector>,
    mapper: &'a RestMapper,
) -> Groups<'a> {
    let (mut groups, mut seen) = (Groups::new(), BTreeSet::new());
    for (rule, failure, expression) in rules {
        for resource in rule.matcher.kinds.iter().filter_map(|kind| mapper.resolve(kind).ok()) {
            let namespaces = namespaces.unwrap_or(&rule.matcher.namespace_selector);
            let key = (&*resource.kind.group, &*resource.plural, namespaces, *failure);
            if seen.insert((key, expression)) {
                let expressions = groups.entry(key).or_default();
                match expressions.last_mut().filter(|last| last.len() + expression.len() < MAX_EXPRESSION_BYTES) {
                    Some(last) => last.extend([" || ", expression]),
                    None => expressions.push(expression.clone()),
                }
            }
        }
    }
    groups
}

fn size(groups: &Groups<'_>) -> usize {
    let each = groups.iter().flat_map(|((_, _, namespaces, _), expressions)| {
        expressions.iter().map(|expression| prefilter::config_bytes(namespaces) + expression.len())
    });
    each.sum()
}
