//! The API server's own count of what it was asked, from its metrics.

use crate::support::*;

fn sum(api: &Api, metric: &str, label: &str) -> f64 {
    let metrics = api.request("GET", "/metrics", &Value::Null).text;
    let lines = metrics.lines().filter(|line| line.starts_with(&format!("{metric}{{")) && line.contains(label));
    lines.map(|line| line.rsplit_once(' ').unwrap().1.parse::<f64>().unwrap()).sum()
}

/// By every client, so the benchmark itself must list nothing meanwhile.
pub fn bytes_listed(api: &Api) -> f64 {
    sum(api, "apiserver_response_sizes_sum", r#"verb="LIST""#)
}

pub fn lists(api: &Api) -> f64 {
    sum(api, "apiserver_request_total", r#"verb="LIST""#)
}

pub fn requests(api: &Api) -> f64 {
    sum(api, "apiserver_request_total", "")
}
