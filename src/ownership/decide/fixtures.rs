//! Rules for tests.

use std::sync::Arc;

use serde_json::{Value, json};

use super::{Rule, RuleSet};
use crate::api::fixtures::parse;

/// `SECRET` in the spec is short for that kind.
pub fn rule_object(name: &str, spec: &str) -> Value {
    let spec: Value = parse(&spec.replace("SECRET", "{apiVersion: v1, kind: Secret}"));
    json!({"apiVersion": "orderly.dev/v1alpha1", "kind": "OwnershipRule", "metadata": {"name": name, "generation": 1}, "spec": spec})
}

pub fn rule(name: &str, spec: &str) -> Rule {
    Rule::compile(&rule_object(name, spec)).unwrap()
}

/// The rules are named `r0`, `r1` and so on.
pub fn rule_set(specs: &[&str]) -> RuleSet {
    let entry = |(index, spec): (usize, &&str)| (format!("r{index}"), Ok(Arc::new(rule(&format!("r{index}"), spec))));
    RuleSet::new(specs.iter().enumerate().map(entry).collect())
}
