//! Reviews of rules and policies, and of the leader's probe.

use std::sync::Arc;

use serde_json::Value;

use super::protocol::PANICKED;
use super::review::{Reply, Request, Review};
use super::{Context, Webhook};
use crate::api::meta::Head;
use crate::cluster::Result;
use crate::decide::documents::{self, Checked};
use crate::decide::ownership::readiness::unserved_kinds;
use crate::decide::ownership::rulebook::MAX_RULES;
use crate::decide::route::PROBE_ANSWER;

/// Patterns can take seconds to compile and any Pod may ask, so checks run one at a time, on a thread of their own.
pub async fn check(webhook: &Arc<Webhook>, review: Review<Value>) -> Result<Reply> {
    let (turn, webhook) = (webhook.checking.clone().lock_owned().await, webhook.clone());
    let checked = tokio::task::spawn_blocking(move || {
        let _turn = turn;
        verdict(&webhook.context, &review.request)
    });
    checked.await.map_err(|_| PANICKED)
}

fn verdict(context: &Context, request: &Request<Value>) -> Reply {
    // A broken object that was stored while Orderly was down can still be labelled, or lose a finalizer.
    let Some(object) =
        request.object.as_ref().filter(|new| request.old_object.as_ref().is_none_or(|old| old["spec"] != new["spec"]))
    else {
        return Reply::allow();
    };
    let subject = format!("{} {}", request.kind.kind, object["metadata"]["name"].as_str().unwrap_or_default());
    match documents::check(object) {
        Err(problems) => Reply::deny(400, format!("{subject} can never work: {problems}")),
        Ok(Checked::Rule(_))
            if request.operation == "CREATE" && context.rulebook.borrow().entries().len() >= MAX_RULES =>
        {
            Reply::deny(400, format!("the cluster already has the limit of {MAX_RULES} rules"))
        }
        Ok(Checked::Rule(rule)) => {
            let warnings = unserved_kinds(&rule, &context.discovery.cached()).into_iter().chain(rule.warnings);
            Reply::allow().warning(warnings.map(|why| format!("{subject}: {why}")))
        }
        Ok(_) => Reply::allow(),
    }
}

/// The refusal is what tells the prober that the API server called.
pub fn probe(review: &Review<Head>) -> Reply {
    if review.request.dry_run { Reply::deny(403, PROBE_ANSWER) } else { Reply::allow() }
}
