//! All rules, compiled once into a snapshot that admission, the reconciler and the commands share.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use serde_json::Value;

use super::rule_index::RuleIndex;
use super::{Captures, Rule};
use crate::api::{FieldErrors, GroupKind, Meta};

/// Keeps the webhook configurations well inside etcd's limit on one object.
pub const MAX_RULES: usize = 1000;

/// A broken rule is kept with its problems, and disables no other.
pub type Compiled = Result<Arc<Rule>, FieldErrors>;

#[derive(Debug, Default)]
pub struct RuleSet {
    entries: BTreeMap<String, Compiled>,
    by_kind: HashMap<GroupKind, RuleIndex>,
}

/// A rule that matches an object. Its namespace selector has not been checked yet.
#[derive(Clone)]
pub struct RuleCaptures {
    pub rule: Arc<Rule>,
    pub captures: Captures,
}

impl RuleSet {
    pub fn new(mut entries: BTreeMap<String, Compiled>) -> Self {
        for entry in entries.values_mut().filter(|entry| entry.is_ok()).skip(MAX_RULES) {
            let reason = format!("the cluster has more than the limit of {MAX_RULES} rules");
            *entry = Err(FieldErrors::one("metadata.name", reason));
        }
        let mut by_kind: HashMap<GroupKind, RuleIndex> = HashMap::new();
        for rule in entries.values().flatten() {
            for kind in &rule.matcher.kinds {
                by_kind.entry(kind.group_kind()).or_default().add(rule);
            }
        }
        Self { entries, by_kind }
    }

    pub fn entry(object: &Value) -> (String, Compiled) {
        (Meta::name_of(object).to_owned(), Rule::compile(object).map(Arc::new))
    }

    pub fn entries(&self) -> &BTreeMap<String, Compiled> {
        &self.entries
    }

    /// The rule that an annotation names, if it exists and is valid.
    pub fn get(&self, name: Option<&str>) -> Option<&Arc<Rule>> {
        self.entries.get(name?)?.as_ref().ok()
    }

    /// The valid rules, by name.
    pub fn rules(&self) -> impl Iterator<Item = &Arc<Rule>> {
        self.entries.values().flatten()
    }

    pub fn kinds(&self) -> impl Iterator<Item = &GroupKind> {
        self.by_kind.keys()
    }

    /// The matching rules, sorted by name, which is their order of precedence.
    pub fn matching(&self, kind: &GroupKind, object: &Meta) -> Vec<RuleCaptures> {
        let candidates = self.by_kind.get(kind).into_iter().flat_map(|index| index.candidates(object));
        let mut matched: Vec<RuleCaptures> = candidates
            .filter_map(|rule| Some(RuleCaptures { captures: rule.matcher.captures(object)?, rule: rule.clone() }))
            .collect();
        matched.sort_by(|a, b| a.rule.name.cmp(&b.rule.name));
        matched.dedup_by(|a, b| a.rule.name == b.rule.name);
        matched
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ownership::decide::fixtures::rule;

    #[test]
    fn a_rule_past_the_limit_is_invalid_and_disables_no_other() {
        let valid = Arc::new(rule("r", "{match: {kinds: [SECRET]}, mode: Warn}"));
        let rule_set =
            RuleSet::new((0..=MAX_RULES).map(|number| (format!("{number:04}"), Ok(valid.clone()))).collect());
        assert_eq!(rule_set.rules().count(), MAX_RULES);
        assert!(rule_set.entries()["1000"].as_ref().unwrap_err().to_string().contains("limit of 1000 rules"));
    }
}
