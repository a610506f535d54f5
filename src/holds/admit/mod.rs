//! The webhooks that hold what a terminating object needs.

pub mod delete;
pub mod needs;

use std::sync::Arc;

use crate::admission::{Webhook, WebhookConfig};
use crate::api::{Operator, Requirement, RestMapper, keys};
use crate::drain::admit::{Context, rehearsal};
use crate::holds::live::{self, Holds};
use crate::k8s::Cluster;

/// It deletes only in Terminating namespaces.
const NAMESPACE_CONTROLLER: &str = "system:serviceaccount:kube-system:namespace-controller";

pub fn all(context: &Arc<Context>) -> [Webhook; 3] {
    let rehearsed = |context: &Context| {
        let config = rehearsal::config(context, "held-rehearsal", &live::kinds());
        config.map(|config| config.objects_labelled(keys::HELD)).into_iter().collect()
    };
    [rehearsal::webhook_at("/holds/rehearsal", context, rehearsed), needs::webhook(context), delete::webhook(context)]
}

/// Leaves out the namespaces in which nothing is held, as far as the API server can tell them.
fn config(context: &Context, name: &str) -> WebhookConfig {
    let mut selector = context.uninstalls_reach();
    let (key, values) = (keys::DRAINING.to_owned(), vec!["true".to_owned()]);
    selector.match_expressions.push(Requirement { key, operator: Operator::NotIn, values });
    WebhookConfig::new(name)
        .unprotected_namespaces(selector, &context.own_namespace)
        .when("not-terminating", format!("request.userInfo.?username.orValue('') != '{NAMESPACE_CONTROLLER}'"))
}

fn holds<'a>(context: &'a Context, cluster: &'a Cluster, mapper: &'a RestMapper) -> Holds<'a> {
    Holds { cluster, ..Holds::new(context, mapper) }
}
