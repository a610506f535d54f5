//! What the rest of the cluster loses when a namespace goes.

use crate::api::WebhookConfiguration;
use crate::api::builtin::{ApiService, Backend};
use crate::util::text;

const MAX_WARNINGS: usize = 8;

pub fn warnings(namespace: &str, api_services: &[ApiService], configurations: &[WebhookConfiguration]) -> Vec<String> {
    let is_hosted = |backend: &Backend| backend.service.as_ref().is_some_and(|service| service.namespace == namespace);
    let services = api_services.iter().filter(|service| is_hosted(&service.spec)).map(|service| {
        let name = text::excerpt(&service.metadata.name, 120);
        format!("namespace {namespace} hosts APIService {name}; unless that is deleted too, every namespace deletion will hang")
    });
    let webhooks = configurations.iter().flat_map(|configuration| &configuration.webhooks);
    let webhooks = webhooks.filter(|webhook| is_hosted(&webhook.client_config)).map(|webhook| {
        let name = text::excerpt(&webhook.name, 120);
        let effect = if webhook.failure_policy == "Ignore" { "go unchecked" } else { "fail" };
        format!("namespace {namespace} hosts admission webhook {name}; the requests that it covers will {effect}")
    });
    services.chain(webhooks).take(MAX_WARNINGS).collect()
}
