//! TeardownPolicies, checked, compiled and combined.

use std::time::Duration;

use serde_json::Value;

use super::finalizers;
use super::kinds::is_credential;
use crate::api::policy::{self as spec, KindPattern, TeardownPolicySpec};
use crate::api::resource::is_built_in;
use crate::api::teardown::Escalation;
use crate::api::validation::parse_spec;
use crate::api::{FieldErrors, GroupKind, Labels, Meta, Selector};
use crate::util::field_path::FieldPath;
use crate::util::text;

const DEFAULT_BLOCKED_AFTER: Duration = Duration::from_mins(2);
const DEFAULT_WIDEN_AFTER: Duration = Duration::from_secs(30);
const DEFAULT_EVICT_AFTER: Duration = Duration::from_mins(10);
const DEFAULT_HOLD_FOR: Duration = Duration::from_mins(30);
const MAX_ENTRIES: usize = 128;
const ANY: &str = "*";

#[derive(Clone, Debug)]
pub struct Policy {
    pub name: String,
    selector: Selector,
    pub waves: Vec<Vec<KindPattern>>,
    pub references: Vec<Reference>,
    blocked_after: Option<Duration>,
    start_after: Option<Duration>,
    hold_for: Option<Duration>,
    widen_after: Option<Duration>,
    evict_after: Option<Duration>,
    hand_over_after: Option<Duration>,
    stale_finalizers: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct Reference {
    pub from: KindPattern,
    pub path: FieldPath,
    /// The path as written.
    pub field: String,
    pub to: KindPattern,
    pub to_path: Option<FieldPath>,
}

impl Reference {
    /// The names by which it can refer to this object.
    pub fn names_of<'a>(&self, object: &'a Value, own_name: &'a str) -> Vec<&'a str> {
        let names = self.to_path.as_ref().map(|path| path.strings(object));
        names.filter(|names| !names.is_empty()).unwrap_or_else(|| vec![own_name])
    }
}

impl KindPattern {
    pub fn matches(&self, kind: &GroupKind) -> bool {
        (self.group == ANY || self.group == kind.group) && (self.kind == ANY || self.kind == kind.kind)
    }

    /// Whether it asks for this kind to be drained even with no finalizer. A wildcard does so only within one custom group.
    fn singles_out(&self, kind: &GroupKind) -> bool {
        self.kind != ANY || (self.group != ANY && !is_built_in(&kind.group))
    }

    /// A wildcard never puts credentials in a wave, where they could go before the objects that need them.
    fn covers(&self, kind: &GroupKind) -> bool {
        self.matches(kind) && (self.kind != ANY || !is_credential(kind))
    }

    /// Whether objects of this kind are read whole for it. Secrets never are.
    pub fn reads(&self, kind: &GroupKind) -> bool {
        self.matches(kind) && !kind.is("", "Secret") && (self.kind != ANY || !is_built_in(&kind.group))
    }

    fn validate(&self, field: &str, problems: &mut FieldErrors) {
        let is_group = matches!(self.group.as_str(), "" | ANY)
            || (text::is_domain(&self.group) && self.group != "v1" && self.group != "core");
        let why = "must be an API group with no version, '' for the core group, or '*'";
        problems.require(is_group, &format!("{field}.group"), why);
        if self.kind != ANY {
            problems.kind(&format!("{field}.kind"), &self.kind);
        }
    }
}

impl Policy {
    pub fn compile(object: &Value) -> Result<Self, FieldErrors> {
        let spec: TeardownPolicySpec = parse_spec(object)?;
        let mut problems = FieldErrors::default();
        let selector = spec.namespace_selector.unwrap_or_default();
        selector.validate("spec.namespaceSelector", &mut problems);
        check_waves(&spec.waves, &mut problems);
        problems.at_most(spec.references.len(), MAX_ENTRIES, "spec.references");
        let references = spec.references.iter().take(MAX_ENTRIES).enumerate();
        let references = references
            .filter_map(|(index, given)| reference(&format!("spec.references[{index}]"), given, &mut problems))
            .collect();
        problems.at_most(spec.stale_finalizers.len(), MAX_ENTRIES, "spec.staleFinalizers");
        for (index, finalizer) in spec.stale_finalizers.iter().take(MAX_ENTRIES).enumerate() {
            let field = format!("spec.staleFinalizers[{index}]");
            let is_exact = !finalizer.is_empty() && !finalizer.contains(['*', ' ']);
            problems.require(is_exact, &field, "must be one finalizer's exact name");
            let is_third_party = !finalizers::is_kubernetes(finalizer);
            problems.require(is_third_party, &field, "Kubernetes' own finalizers are never removed");
        }
        let mut period = |field: &str, given: &Option<String>| {
            let period = problems.duration(field, given.as_deref())?;
            problems.require(period >= Duration::from_secs(1), field, "must be at least 1s").then_some(period)
        };
        let policy = Self {
            name: Meta::name_of(object).to_owned(),
            blocked_after: period("spec.blockedAfter", &spec.blocked_after),
            start_after: period("spec.startAfter", &spec.start_after),
            hold_for: period("spec.holdFor", &spec.hold_for),
            widen_after: period("spec.widenAfter", &spec.widen_after),
            evict_after: period("spec.evictAfter", &spec.evict_after),
            hand_over_after: period("spec.handOverAfter", &spec.hand_over_after),
            selector,
            waves: spec.waves,
            references,
            stale_finalizers: spec.stale_finalizers,
        };
        problems.or(policy)
    }

    /// The wave of the most exact pattern that matches, and whether that pattern singles the kind out.
    pub fn wave_of(&self, kind: &GroupKind) -> Option<(usize, bool)> {
        let waves = self.waves.iter().enumerate();
        let patterns = waves.flat_map(|(wave, patterns)| patterns.iter().map(move |pattern| (wave, pattern)));
        let matching = patterns.filter(|(_, pattern)| pattern.covers(kind));
        let best = matching.min_by_key(|(_, pattern)| (pattern.kind == ANY, pattern.group == ANY));
        best.map(|(wave, pattern)| (wave, pattern.singles_out(kind)))
    }
}

fn check_waves(waves: &[Vec<KindPattern>], problems: &mut FieldErrors) {
    if !problems.at_most(waves.iter().map(|wave| wave.len().max(1)).sum(), MAX_ENTRIES, "spec.waves") {
        return;
    }
    let mut seen = Vec::new();
    for (number, wave) in waves.iter().enumerate() {
        problems.require(!wave.is_empty(), &format!("spec.waves[{number}]"), "is empty");
        for (index, pattern) in wave.iter().enumerate() {
            let field = format!("spec.waves[{number}][{index}]");
            pattern.validate(&field, problems);
            problems.require(!seen.contains(&pattern), &field, "is listed twice");
            seen.push(pattern);
        }
    }
}

fn reference(field: &str, given: &spec::Reference, problems: &mut FieldErrors) -> Option<Reference> {
    given.from.validate(&format!("{field}.from"), problems);
    given.to.validate(&format!("{field}.to"), problems);
    let is_secret = |pattern: &KindPattern| pattern.group.is_empty() && pattern.kind == "Secret";
    let reads_secret = is_secret(&given.from) || (is_secret(&given.to) && given.to_path.is_some());
    problems.require(!reads_secret, field, "the fields of a Secret are never read");
    let to_path =
        given.to_path.as_ref().and_then(|path| problems.check(&format!("{field}.toPath"), FieldPath::parse(path)));
    let path = problems.check(&format!("{field}.path"), FieldPath::parse(&given.path))?;
    Some(Reference { from: given.from.clone(), path, field: given.path.clone(), to: given.to.clone(), to_path })
}

/// The policies that select one namespace. All their orderings apply, and for each duration the longest wins.
#[derive(Clone, Debug, Default)]
pub struct Policies {
    pub selected: Vec<Policy>,
    /// A broken policy is ignored, and disables no other.
    pub broken: Vec<String>,
}

impl Policies {
    pub fn select(objects: &[Value], namespace_labels: &Labels) -> Self {
        let mut policies = Self::default();
        for object in objects {
            match Policy::compile(object) {
                Ok(policy) if policy.selector.matches(namespace_labels) => policies.selected.push(policy),
                Ok(_) => {}
                Err(problems) => {
                    let name = Meta::name_of(object);
                    policies.broken.push(format!("TeardownPolicy {name} is invalid and ignored: {problems}"));
                }
            }
        }
        policies
    }

    pub fn blocked_after(&self) -> Duration {
        self.longest(|policy| policy.blocked_after).unwrap_or(DEFAULT_BLOCKED_AFTER)
    }

    pub fn hold_for(&self) -> Duration {
        self.longest(|policy| policy.hold_for).unwrap_or(DEFAULT_HOLD_FOR)
    }

    pub fn start_after(&self) -> Duration {
        self.longest(|policy| policy.start_after).unwrap_or_default()
    }

    pub fn widen_after(&self) -> Duration {
        self.longest(|policy| policy.widen_after).unwrap_or(DEFAULT_WIDEN_AFTER)
    }

    pub fn evict_after(&self) -> Duration {
        self.longest(|policy| policy.evict_after).unwrap_or(DEFAULT_EVICT_AFTER)
    }

    pub fn wait_before(&self, step: Escalation) -> Duration {
        match step {
            Escalation::Widen => self.widen_after(),
            Escalation::Evict => self.evict_after(),
        }
    }

    pub fn hand_over_after(&self) -> Option<Duration> {
        self.longest(|policy| policy.hand_over_after)
    }

    /// The name of a policy that calls this finalizer stale.
    pub fn calls_stale(&self, finalizer: &str) -> Option<&str> {
        let lists_it = |policy: &&Policy| policy.stale_finalizers.iter().any(|stale| stale == finalizer);
        Some(&self.selected.iter().find(lists_it)?.name)
    }

    /// The fields of this kind that references read.
    pub fn paths_in(&self, kind: &GroupKind) -> Vec<&FieldPath> {
        let references = || self.selected.iter().flat_map(|policy| &policy.references);
        let from = references().filter(|reference| reference.from.reads(kind)).map(|reference| &reference.path);
        let to = references().filter(|reference| reference.to.reads(kind)).flat_map(|reference| &reference.to_path);
        from.chain(to).collect()
    }

    fn longest(&self, time: impl Fn(&Policy) -> Option<Duration>) -> Option<Duration> {
        self.selected.iter().filter_map(time).max()
    }
}
