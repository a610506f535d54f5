//! The webhook that refuses a rule or a policy that can never work.

use std::sync::Arc;

use serde_json::Value;
use tokio::sync::{Mutex, watch};

use super::check::{Checked, check};
use crate::admission::{AdmissionResponse, Request, Review, WebhookConfig};
use crate::api::Meta;
use crate::api::builtin::spec_of;
use crate::inventory::Discovery;
use crate::k8s::kinds::{POLICIES, RULES};
use crate::k8s::{Error, Result};
use crate::ownership::decide::readiness::unserved_kinds;
use crate::ownership::decide::{MAX_RULES, RuleSet, warnings};

pub struct Context {
    discovery: Arc<Discovery>,
    rule_set: watch::Receiver<Arc<RuleSet>>,
    turn: Arc<Mutex<()>>,
}

impl Context {
    pub fn new(discovery: Arc<Discovery>, rule_set: watch::Receiver<Arc<RuleSet>>) -> Self {
        Self { discovery, rule_set, turn: Arc::default() }
    }
}

pub fn matches(_: &Context) -> [WebhookConfig; 1] {
    [WebhookConfig::new("check").kinds(&["CREATE", "UPDATE"], [&*RULES, &*POLICIES])]
}

/// Patterns can take seconds to compile and any Pod may ask, so checks run one at a time, on a thread of their own.
pub async fn review(context: Arc<Context>, review: Review<Value>) -> Result<AdmissionResponse> {
    let turn = context.turn.clone().lock_owned().await;
    let checked = tokio::task::spawn_blocking(move || {
        let _turn = turn;
        decision(&context, &review.request)
    });
    checked.await.map_err(|_| Error::PANICKED)
}

fn decision(context: &Context, request: &Request<Value>) -> AdmissionResponse {
    // A broken object that was stored while Orderly was down can still be labelled, or lose a finalizer.
    let has_new_spec = |new: &&Value| request.old_object.as_ref().is_none_or(|old| spec_of(old) != spec_of(new));
    let Some(object) = request.object.as_ref().filter(has_new_spec) else { return AdmissionResponse::allow() };
    let subject = format!("{} {}", request.kind.kind, Meta::name_of(object));
    match check(object) {
        Err(problems) => AdmissionResponse::deny(400, format!("{subject} can never work: {problems}")),
        Ok(Checked::Rule(_))
            if request.operation == "CREATE" && context.rule_set.borrow().entries().len() >= MAX_RULES =>
        {
            AdmissionResponse::deny(400, format!("the cluster already has the limit of {MAX_RULES} rules"))
        }
        Ok(Checked::Rule(rule)) => {
            if let Err(problem) = context.rule_set.borrow().has_room_for(&rule) {
                return AdmissionResponse::deny(400, format!("{subject}: {problem}"));
            }
            let dropped = context
                .rule_set
                .borrow()
                .get(Some(&rule.name))
                .and_then(|old| warnings::of_edit(&rule.name, &old.matcher, &old.owners, &rule.matcher));
            let warnings =
                unserved_kinds(&rule, &context.discovery.cached()).into_iter().chain(dropped).chain(rule.warnings);
            AdmissionResponse::allow().warning(warnings.map(|why| format!("{subject}: {why}")))
        }
        Ok(_) => AdmissionResponse::allow(),
    }
}
