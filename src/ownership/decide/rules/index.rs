//! Indexes the rules of one kind by a literal that each requires, so that a review tries only the few that could match.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use super::{Pattern, Rule};
use crate::api::{Labels, Meta};

#[derive(Debug, Default)]
pub struct RuleIndex {
    name: Affixes,
    labels: HashMap<String, Affixes>,
    annotations: HashMap<String, Affixes>,
}

/// Rules by what one value must start or end with. The empty prefix fits any value.
#[derive(Debug, Default)]
struct Affixes {
    prefixes: ByLength,
    suffixes: ByLength,
}

type ByLength = BTreeMap<usize, HashMap<String, Vec<Arc<Rule>>>>;

impl Affixes {
    fn add(&mut self, prefix: &str, suffix: &str, rule: &Arc<Rule>) {
        let (side, edge) =
            if suffix.len() > prefix.len() { (&mut self.suffixes, suffix) } else { (&mut self.prefixes, prefix) };
        side.entry(edge.len()).or_default().entry(edge.to_owned()).or_default().push(rule.clone());
    }

    fn fitting<'a>(&'a self, value: &'a str) -> impl Iterator<Item = &'a Arc<Rule>> {
        let starts = self.prefixes.iter().filter_map(|(length, rules)| rules.get(value.get(..*length)?));
        let suffix = |length: usize| value.get(value.len().checked_sub(length)?..);
        let ends = self.suffixes.iter().filter_map(move |(length, rules)| rules.get(suffix(*length)?));
        starts.chain(ends).flatten()
    }
}

impl RuleIndex {
    pub fn add(&mut self, rule: &Arc<Rule>) {
        let matcher = &rule.matcher;
        let file = |edges: &mut Affixes, pattern: &Pattern| edges.add(&pattern.prefix, &pattern.suffix, rule);
        if let Some(name) = matcher.name.as_ref().filter(|name| !name.prefix.is_empty() || !name.suffix.is_empty()) {
            file(&mut self.name, name);
        } else if let Some((key, value)) = matcher.object_selector.match_labels.first_key_value() {
            self.labels.entry(key.clone()).or_default().add(value, "", rule);
        } else if let Some((key, pattern)) = matcher.labels.first() {
            file(self.labels.entry(key.clone()).or_default(), pattern);
        } else if let Some((key, pattern)) = matcher.annotations.first() {
            file(self.annotations.entry(key.clone()).or_default(), pattern);
        } else {
            self.name.add("", "", rule);
        }
    }

    /// Every rule that matches the object, and some that do not.
    pub fn candidates<'a>(&'a self, object: &'a Meta) -> impl Iterator<Item = &'a Arc<Rule>> {
        let by_key = |filed: &'a HashMap<String, Affixes>, values: &'a Labels| {
            values.iter().filter_map(|(key, value)| Some(filed.get(key)?.fitting(value))).flatten()
        };
        let name = if object.name.is_empty() { &object.generate_name } else { &object.name };
        let keyed = by_key(&self.labels, &object.labels).chain(by_key(&self.annotations, &object.annotations));
        self.name.fitting(name).chain(keyed)
    }
}

#[cfg(test)]
mod tests {
    use crate::api::fixtures::parse;
    use crate::api::{GroupKind, Meta};
    use crate::ownership::decide::fixtures::rule_set;

    #[test]
    fn the_index_finds_what_trying_every_rule_finds() {
        let mut matches = vec![String::new(), "objectSelector: {matchLabels: {k: ab}}".to_owned()];
        for pattern in ["ab", "a.*", ".*b", "a.*ab", ".+", "é.*"] {
            let forms = ["name: 'P'", "labels: {k: 'P'}", "annotations: {k: 'P'}"];
            matches.extend(forms.map(|form| form.replace('P', pattern)));
        }
        let specs: Vec<String> =
            matches.iter().map(|given| format!("{{match: {{kinds: [SECRET], {given}}}, mode: Warn}}")).collect();
        let rules = rule_set(&specs.iter().map(String::as_str).collect::<Vec<_>>());
        let forms = ["{name: V}", "{generateName: V}", "{name: x, labels: {k: V}}", "{name: x, annotations: {k: V}}"];
        for value in ["a", "ab", "aab", "b", "éb", "x"] {
            for form in forms {
                let object: Meta = parse(&form.replace('V', value));
                let matched = rules.matching(&GroupKind::new("", "Secret"), &object);
                let found: Vec<_> = matched.iter().map(|matched| matched.rule.name.clone()).collect();
                let tried = rules.rules().filter(|rule| rule.matcher.captures(&object).is_some());
                assert_eq!(found, tried.map(|rule| rule.name.clone()).collect::<Vec<_>>(), "{object:?}");
            }
        }
    }
}
