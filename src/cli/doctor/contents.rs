//! What else in the cluster can keep Orderly from its work.

use super::installation::Installation;
use super::{Finding, failed, ok, warning};
use crate::api::{Meta, Readiness, RuleStatus, WebhookConfiguration, keys, status_of};
use crate::drain::decide::webhooks::first_covering;
use crate::inventory::Scope;
use crate::k8s::kinds::{NAMESPACES, POLICIES, RULES, VALIDATING};
use crate::k8s::{Cluster, Result};
use crate::server::check::check;
use crate::util::text::{counted, some_of};

/// A namespace with the draining label cannot be deleted while Orderly is down. A cancelled one keeps it on purpose.
pub async fn latches(cluster: &Cluster) -> Result<Finding> {
    let (labelled, mut stray) = (cluster.metas(&NAMESPACES, &Scope::all().labelled(keys::DRAINING)).await?, Vec::new());
    for namespace in labelled.iter().filter(|namespace| !namespace.is_deleting()) {
        let teardown = cluster.teardown_of(namespace).await?;
        stray.extend(teardown.is_none_or(|teardown| teardown.phase().is_completed()).then_some(&namespace.name));
    }
    Ok(match stray.first() {
        None => ok(format!("every namespace labelled {} has a Teardown", keys::DRAINING)),
        Some(first) => failed(
            format!("labelled {}, but not being drained: {}", keys::DRAINING, some_of(&stray, 5, stray.len())),
            format!(
                "A leader removes such a label within moments. Without one: kubectl label namespace {first} {}-",
                keys::DRAINING
            ),
        ),
    })
}

/// Before a drain, Orderly asks these with a dry run as the requester.
pub async fn other_webhooks(orderly: &Installation<'_>) -> Result<Finding> {
    let all: Vec<WebhookConfiguration> = orderly.cluster.list(&VALIDATING, &Scope::all()).await?;
    let names: Vec<&str> =
        all.chunks(1).filter_map(|configuration| first_covering(configuration, &NAMESPACES)).collect();
    let message = format!("a namespace's DELETE is also judged by {}", some_of(&names, 5, names.len()));
    Ok(match &orderly.options {
        _ if names.is_empty() => ok("no other validating webhook judges a namespace's DELETE"),
        Some(options) if orderly.drains() && !options.impersonate => warning(
            format!("{message}, and the namespaces that those select are not drained"),
            "Set impersonate: true, so that Orderly can first ask them as the requester",
        ),
        _ if orderly.drains() => ok(format!("{message}; Orderly first asks them, with a dry run as the requester")),
        _ => ok(format!("{message}; to drain, Orderly will need the right to impersonate")),
    })
}

pub async fn rules(cluster: &Cluster) -> Result<Finding> {
    let (rules, policies) = tokio::try_join!(cluster.all_of(&RULES), cluster.all_of(&POLICIES))?;
    let (mut invalid, mut idle) = (Vec::new(), Vec::new());
    for (kind, object) in
        rules.iter().map(|rule| ("ownershiprule", rule)).chain(policies.iter().map(|policy| ("teardownpolicy", policy)))
    {
        let (name, conditions) =
            (format!("{kind}/{}", Meta::name_of(object)), status_of::<RuleStatus>(object).conditions);
        match (check(object), conditions.iter().find(|condition| !Readiness::Active.is_in(condition))) {
            (Err(problems), _) => invalid.push(format!("{name}: {problems}")),
            (_, Some(condition)) if Readiness::Invalid.is_in(condition) => {
                invalid.push(format!("{name}: {}", condition.message));
            }
            (_, Some(condition)) => idle.push(format!("{name} ({})", condition.reason)),
            _ => {}
        }
    }
    Ok(if !invalid.is_empty() {
        failed(
            format!("invalid: {}", some_of(&invalid, 3, invalid.len())),
            "Correct each with kubectl edit. Until then it does nothing",
        )
    } else if !idle.is_empty() {
        warning(format!("not ready: {}", some_of(&idle, 5, idle.len())), "kubectl describe gives the reason for each")
    } else {
        ok(format!("{}, all valid", counted(rules.len() + policies.len(), "object")))
    })
}
