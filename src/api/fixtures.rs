//! Objects, times and kinds for tests.

use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::rest_mapper::{Discovery, RestMapper};

pub fn parse<T: DeserializeOwned>(yaml: &str) -> T {
    let options = serde_saphyr::options! { strict_booleans: true };
    serde_json::from_value(serde_saphyr::from_str_with_options::<Value>(yaml, options).unwrap()).unwrap()
}

/// Seconds after a fixed whole hour.
pub fn at(seconds: i64) -> Timestamp {
    Timestamp::from_second(1_800_000_000 + seconds).unwrap()
}

pub fn mapper() -> RestMapper {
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
    RestMapper::new([
        &serde_json::from_value::<Discovery>(json!({"kind": "APIGroupDiscoveryList", "items": items})).unwrap()
    ])
}
