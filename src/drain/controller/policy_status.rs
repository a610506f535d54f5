//! Writes the status of policies, and only when it has changed.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::Value;

use crate::api::builtin::status_of;
use crate::api::policy::PolicyStatus;
use crate::api::{Meta, Readiness};
use crate::inventory::Store;
use crate::k8s::Cluster;
use crate::k8s::kinds::POLICIES;
use crate::relations::Policy;
use crate::runtime::Backoff;
use crate::runtime::queue::{changes, run_single};

pub async fn run(cluster: &Cluster, policies: &Store) {
    let reconcile = async || {
        let updates: Vec<_> = policies.borrow().iter().flat_map(|all| all.values()).filter_map(update).collect();
        cluster.set_statuses(&POLICIES, &updates).await.map(|()| None)
    };
    run_single(changes(policies), Backoff(Duration::from_secs(1), Duration::from_secs(5)), reconcile).await;
}

fn update(object: &Value) -> Option<(Meta, PolicyStatus)> {
    let (meta, before) = (Meta::of(object)?, status_of::<PolicyStatus>(object));
    let (reason, message) = Policy::compile(object).map_or_else(
        |problems| (Readiness::Invalid, problems.to_string()),
        |_| (Readiness::Active, "the policy is in force".to_owned()),
    );
    let conditions = reason.conditions(&before.conditions, &message, Timestamp::now());
    let status = PolicyStatus { observed_generation: Some(meta.generation), conditions };
    (status != before).then_some((meta, status))
}
