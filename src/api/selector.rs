//! Label selectors.

use super::meta::Labels;
use super::validation::FieldErrors;
use super::{Operator, Selector};
use crate::util::text;

/// Selectors are copied into the webhook configuration, so their size is limited.
const MAX_TERMS: usize = 32;

impl Selector {
    /// Selects by `key=true`.
    pub fn labelled(key: &str) -> Self {
        Self { match_labels: [(key.to_owned(), "true".to_owned())].into(), ..Self::default() }
    }

    pub fn is_empty(&self) -> bool {
        self.match_labels.is_empty() && self.match_expressions.is_empty()
    }

    pub fn matches(&self, labels: &Labels) -> bool {
        self.match_labels.iter().all(|(key, value)| labels.get(key) == Some(value))
            && self.match_expressions.iter().all(|term| {
                let value = labels.get(&term.key);
                let listed = value.is_some_and(|value| term.values.contains(value));
                match term.operator {
                    Operator::In => listed,
                    Operator::NotIn => !listed,
                    Operator::Exists => value.is_some(),
                    Operator::DoesNotExist => value.is_none(),
                }
            })
    }

    /// As strict as the API server, which refuses a whole webhook configuration over one bad selector.
    pub fn validate(&self, field: &str, problems: &mut FieldErrors) {
        if !problems.at_most(self.match_labels.len() + self.match_expressions.len(), MAX_TERMS, field) {
            return;
        }
        let check_value = |problems: &mut FieldErrors, field: &str, value: &str| {
            let reason = format!("{} is not a label value", text::quoted(value));
            problems.require(text::is_label_value(value), field, &reason);
        };
        for (key, value) in &self.match_labels {
            let field = format!("{field}.matchLabels");
            problems.key(&field, key);
            check_value(problems, &field, value);
        }
        for (index, term) in self.match_expressions.iter().enumerate() {
            problems.key(&format!("{field}.matchExpressions[{index}].key"), &term.key);
            let field = format!("{field}.matchExpressions[{index}].values");
            let takes_values = matches!(term.operator, Operator::In | Operator::NotIn);
            let reason =
                if takes_values { "In and NotIn need values" } else { "Exists and DoesNotExist take no values" };
            problems.require(takes_values != term.values.is_empty(), &field, reason);
            if problems.at_most(term.values.len(), 256, &field) {
                for value in &term.values {
                    check_value(problems, &field, value);
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::fixtures::parse;

    #[test]
    fn matches_as_kubernetes_does() {
        let labels: Labels = parse("{a: x}");
        for (selector, expected) in [
            ("{}", true),
            ("{matchLabels: {a: x}}", true),
            ("{matchLabels: {a: x, b: x}}", false),
            ("{matchExpressions: [{key: a, operator: In, values: [w, x]}]}", true),
            ("{matchExpressions: [{key: a, operator: NotIn, values: [x]}]}", false),
            ("{matchExpressions: [{key: b, operator: NotIn, values: [x]}]}", true),
            ("{matchExpressions: [{key: b, operator: Exists}]}", false),
            ("{matchExpressions: [{key: b, operator: DoesNotExist}]}", true),
        ] {
            assert_eq!(parse::<Selector>(selector).matches(&labels), expected, "{selector}");
        }
    }
}
