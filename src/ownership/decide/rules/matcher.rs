//! A rule's `match`: which objects it covers, and what its patterns capture.

use std::collections::{BTreeMap, BTreeSet};

use super::Pattern;
use crate::api::{FieldErrors, Labels, Match, Meta, Selector, TypeRef, keys};
use crate::ownership::decide::owners::{Captures, check_type};

const MAX_KINDS: usize = 16;
const MAX_PATTERNS: usize = 16;

/// The API server appends five of these to a `generateName`, which it first cuts to 58 bytes.
const SUFFIX_LETTERS: &str = "bcdfghjklmnpqrstvwxz2456789";
const MAX_GENERATED_PREFIX: usize = 58;

#[derive(Clone, Debug)]
pub struct Matcher {
    pub kinds: Vec<TypeRef>,
    pub namespace_selector: Selector,
    pub object_selector: Selector,
    pub name: Option<Pattern>,
    pub labels: Vec<(String, Pattern)>,
    pub annotations: Vec<(String, Pattern)>,
}

impl Matcher {
    /// Also returns the names of the patterns' capture groups.
    pub fn compile(spec: &Match, problems: &mut FieldErrors) -> (Self, BTreeSet<String>) {
        problems.require(!spec.kinds.is_empty(), "spec.match.kinds", "needs at least one kind");
        problems.at_most(spec.kinds.len(), MAX_KINDS, "spec.match.kinds");
        for (index, kind) in spec.kinds.iter().enumerate().take(MAX_KINDS) {
            let field = format!("spec.match.kinds[{index}]");
            check_type(kind, &field, problems);
            let is_ours = [keys::GROUP, "admissionregistration.k8s.io"].contains(&kind.group_kind().group.as_str());
            let reason = "Orderly's own kinds and admission configuration cannot be given owners";
            problems.require(!is_ours, &field, reason);
        }
        let [namespace_selector, object_selector] =
            [&spec.namespace_selector, &spec.object_selector].map(|given| given.clone().unwrap_or_default());
        namespace_selector.validate("spec.match.namespaceSelector", problems);
        object_selector.validate("spec.match.objectSelector", problems);
        let reason = "last-applied-configuration can hold Secret data, and is never read";
        problems.require(!spec.annotations.contains_key(keys::LAST_APPLIED), "spec.match.annotations", reason);

        let mut groups = BTreeSet::new();
        let name = spec.name.as_ref().and_then(|source| pattern("spec.match.name", source, &mut groups, problems));
        let labels = patterns("spec.match.labels", &spec.labels, &mut groups, problems);
        let annotations = patterns("spec.match.annotations", &spec.annotations, &mut groups, problems);
        (Self { kinds: spec.kinds.clone(), namespace_selector, object_selector, name, labels, annotations }, groups)
    }

    /// What the patterns capture, or None for no match. The caller checks the kind and the namespace selector.
    pub fn captures(&self, object: &Meta) -> Option<Captures> {
        let mut captures = Captures::new();
        let named = self.name.as_ref().is_none_or(|pattern| match object.name.as_str() {
            "" => capture_generated(pattern, &object.generate_name, &mut captures),
            name => pattern.capture(name, &mut captures),
        });
        let mut all = |patterns: &[(String, Pattern)], values: &Labels| {
            let mut patterns = patterns.iter();
            patterns.all(|(key, pattern)| values.get(key).is_some_and(|value| pattern.capture(value, &mut captures)))
        };
        let matches = named
            && self.object_selector.matches(&object.labels)
            && all(&self.labels, &object.labels)
            && all(&self.annotations, &object.annotations);
        matches.then_some(captures)
    }
}

/// For `generateName`: the pattern must match any random suffix, and groups that depend on the suffix are dropped.
fn capture_generated(pattern: &Pattern, prefix: &str, into: &mut Captures) -> bool {
    let prefix = &prefix[..prefix.floor_char_boundary(MAX_GENERATED_PREFIX)];
    let mut agreed: Option<Captures> = None;
    for letter in SUFFIX_LETTERS.chars() {
        let mut found = Captures::new();
        if prefix.is_empty() || !pattern.capture(&format!("{prefix}{}", letter.to_string().repeat(5)), &mut found) {
            return false;
        }
        agreed.get_or_insert_with(|| found.clone()).retain(|group, value| found.get(group) == Some(value));
    }
    into.extend(agreed.unwrap_or_default());
    true
}

fn patterns(
    field: &str,
    sources: &BTreeMap<String, String>,
    groups: &mut BTreeSet<String>,
    problems: &mut FieldErrors,
) -> Vec<(String, Pattern)> {
    if !problems.at_most(sources.len(), MAX_PATTERNS, field) {
        return Vec::new();
    }
    let compile = |(key, source): (&String, &String)| {
        problems.key(field, key);
        Some((key.clone(), pattern(&format!("{field}[{key}]"), source, groups, problems)?))
    };
    sources.iter().filter_map(compile).collect()
}

fn pattern(field: &str, source: &str, groups: &mut BTreeSet<String>, problems: &mut FieldErrors) -> Option<Pattern> {
    let pattern = problems.check(field, Pattern::parse(source))?;
    for group in pattern.capture_names() {
        let is_free = !["name", "namespace"].contains(&group) && groups.insert(group.to_owned());
        problems.require(is_free, field, &format!("$({group}) is already taken; give the group another name"));
    }
    Some(pattern)
}
