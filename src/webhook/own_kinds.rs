//! Reviews of rules and policies, and of the leader's probe.

use serde_json::Value;

use super::Context;
use super::review::{Reply, Review};
use crate::api::meta::Head;
use crate::decide::documents::{self, Checked};
use crate::decide::ownership::readiness::unserved_kinds;
use crate::decide::ownership::rulebook::MAX_RULES;
use crate::decide::route::PROBE_ANSWER;

pub fn check(context: &Context, review: &Review<Value>) -> Reply {
    let request = &review.request;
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
        Ok(Checked::Rule(rule)) => Reply::allow()
            .warning(unserved_kinds(&rule, &context.discovery.cached()).map(|why| format!("{subject}: {why}"))),
        Ok(_) => Reply::allow(),
    }
}

/// The refusal is what tells the prober that the API server called.
pub fn probe(review: &Review<Head>) -> Reply {
    if review.request.dry_run { Reply::deny(403, PROBE_ANSWER) } else { Reply::allow() }
}
