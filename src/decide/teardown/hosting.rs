//! What the rest of the cluster loses when a namespace goes.

use serde_json::Value;

use crate::decide::field_path::items;
use crate::decide::text;

const MAX_WARNINGS: usize = 8;

pub fn warnings(namespace: &str, api_services: &[Value], configurations: &[Value]) -> Vec<String> {
    let name = |object: &Value| text::excerpt(object["name"].as_str().unwrap_or_default(), 120);
    let services = api_services.iter().filter(|service| service["spec"]["service"]["namespace"] == namespace).map(|service| {
        format!("namespace {namespace} hosts APIService {}; unless that is deleted too, every namespace deletion will hang", name(&service["metadata"]))
    });
    let webhooks = configurations.iter().flat_map(|configuration| items(&configuration["webhooks"]));
    let webhooks =
        webhooks.filter(|webhook| webhook["clientConfig"]["service"]["namespace"] == namespace).map(|webhook| {
            let effect = if webhook["failurePolicy"] == "Ignore" { "go unchecked" } else { "fail" };
            format!(
                "namespace {namespace} hosts admission webhook {}; the requests that it covers will {effect}",
                name(webhook)
            )
        });
    services.chain(webhooks).take(MAX_WARNINGS).collect()
}
