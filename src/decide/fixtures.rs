//! Builders for the tests of `decide`.

use std::sync::Arc;

use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::catalog::{Catalog, Discovery};
use super::ownership::rule::Rule;
use super::ownership::rulebook::Rulebook;

pub fn parse<T: DeserializeOwned>(yaml: &str) -> T {
    let options = serde_saphyr::options! { strict_booleans: true };
    serde_json::from_value(serde_saphyr::from_str_with_options::<Value>(yaml, options).unwrap()).unwrap()
}

/// Seconds after a fixed whole hour.
pub fn at(seconds: i64) -> Timestamp {
    Timestamp::from_second(1_800_000_000 + seconds).unwrap()
}

/// `SECRET` in the spec is short for that kind.
pub fn rule_object(name: &str, spec: &str) -> Value {
    let spec: Value = parse(&spec.replace("SECRET", "{apiVersion: v1, kind: Secret}"));
    json!({"apiVersion": "orderly.dev/v1alpha1", "kind": "OwnershipRule", "metadata": {"name": name, "generation": 1}, "spec": spec})
}

pub fn rule(name: &str, spec: &str) -> Rule {
    Rule::compile(&rule_object(name, spec)).unwrap()
}

/// The rules are named `r0`, `r1` and so on.
pub fn rulebook(specs: &[&str]) -> Rulebook {
    let entry = |(index, spec): (usize, &&str)| (format!("r{index}"), Ok(Arc::new(rule(&format!("r{index}"), spec))));
    Rulebook::new(specs.iter().enumerate().map(entry).collect())
}

pub fn catalog() -> Catalog {
    let group = |name: &str, kind: &str, short: &str| {
        let resource = json!({
            "resource": format!("{}s", kind.to_lowercase()), "singularResource": kind.to_lowercase(), "scope": "Namespaced",
            "responseKind": {"kind": kind}, "verbs": ["list", "delete"], "shortNames": [short],
        });
        json!({"metadata": {"name": name}, "versions": [{"version": "v1", "resources": [resource]}]})
    };
    let stale =
        json!({"metadata": {"name": "metrics.k8s.io"}, "versions": [{"version": "v1beta1", "freshness": "Stale"}]});
    let items =
        [group("", "Secret", "sec"), group("apps", "Deployment", "deploy"), group("batch", "Job", "job"), stale];
    Catalog::new([
        &serde_json::from_value::<Discovery>(json!({"kind": "APIGroupDiscoveryList", "items": items})).unwrap()
    ])
}
