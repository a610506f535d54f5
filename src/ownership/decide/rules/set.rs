//! All rules, compiled once into a snapshot that admission, the reconciler and the commands share.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use serde_json::Value;

use super::index::RuleIndex;
use super::{Rule, prefilter};
use crate::api::{FieldErrors, GroupKind, Meta, Selector};
use crate::ownership::decide::owners::Captures;

pub const MAX_RULES: usize = 1000;

/// With the other webhooks, this stays inside etcd's limit of 1.5 MiB on one object.
const MAX_FAIL_CLOSED_BYTES: usize = 850 << 10;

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

/// What the rules that fail closed take of the webhook configuration. Those cannot be merged, as the others can.
#[derive(Default)]
struct Room {
    configs: BTreeSet<(GroupKind, Selector)>,
    bytes: usize,
}

impl Room {
    fn take(&mut self, rule: &Rule) -> Result<(), FieldErrors> {
        let namespaces = &rule.matcher.namespace_selector;
        for kind in rule.matcher.kinds.iter().filter(|_| rule.fails_closed()) {
            let is_new = self.configs.insert((kind.group_kind(), namespaces.clone()));
            self.bytes +=
                prefilter::could_enforce(rule).len() + if is_new { prefilter::config_bytes(namespaces) } else { 0 };
            if self.bytes > MAX_FAIL_CLOSED_BYTES {
                let reason = "the webhook configuration has no room for another rule with Fail: the limit is about 200 \
                              pairs of a kind and a namespaceSelector. Let rules share a selector, or use Ignore";
                return Err(FieldErrors::one("spec.failurePolicy", reason));
            }
        }
        Ok(())
    }
}

impl RuleSet {
    /// Fails if this rule, new or edited, would push any rule past a limit.
    pub fn has_room_for(&self, rule: &Rule) -> Result<(), FieldErrors> {
        let (mut room, others) = (Room::default(), self.rules().filter(|other| other.name != rule.name));
        others.filter(|_| rule.fails_closed()).map(|other| &**other).chain([rule]).try_for_each(|rule| room.take(rule))
    }

    pub fn new(mut entries: BTreeMap<String, Compiled>) -> Self {
        for entry in entries.values_mut().filter(|entry| entry.is_ok()).skip(MAX_RULES) {
            let reason = format!("the cluster has more than the limit of {MAX_RULES} rules");
            *entry = Err(FieldErrors::one("metadata.name", reason));
        }
        let mut room = Room::default();
        for entry in entries.values_mut() {
            if let Some(problem) = entry.as_ref().ok().and_then(|rule| room.take(rule).err()) {
                *entry = Err(problem);
            }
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
