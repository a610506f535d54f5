//! Counts the collector's deletions in the rule's status, to enforce `maxPerHour`.

use jiff::Timestamp;
use serde_json::Value;
use tokio::sync::Mutex;

use crate::api::{Meta, RuleStatus, status_of};
use crate::k8s::kinds::RULES;
use crate::k8s::write::retry_on_conflict;
use crate::k8s::{Cluster, Result};
use crate::ownership::decide::{Rule, budget};

/// Lets one batch write at a time, so that batches do not conflict with each other.
#[derive(Default)]
pub struct DeletionBudget(Mutex<()>);

impl DeletionBudget {
    /// How many deletions may go ahead. The rule is read live, so one that was just edited or deleted grants none.
    pub async fn reserve(&self, cluster: &Cluster, rule: &Rule, wanted: u32) -> Result<u32> {
        let reserve = |status: &mut RuleStatus, is_current: bool| {
            if !is_current {
                return 0;
            }
            let (budget, granted) = budget::reserve(status.budget.as_ref(), rule, wanted, Timestamp::now());
            if budget.halted && !budget::is_halted(status.budget.as_ref(), rule) {
                tracing::error!(
                    rule = &*rule.name,
                    limit = rule.max_per_hour,
                    "a rule has reached maxPerHour, and stops deleting until it is edited"
                );
            }
            status.budget = Some(budget);
            granted
        };
        self.change(cluster, rule, reserve).await
    }

    pub async fn settle(&self, cluster: &Cluster, rule: &Rule, deleted: u32, unused: u32) -> Result<()> {
        let settle = |status: &mut RuleStatus, is_current: bool| {
            status.collected += u64::from(deleted);
            status.budget.iter_mut().filter(|_| is_current).for_each(|budget| budget::refund(budget, unused));
        };
        self.change(cluster, rule, settle).await
    }

    async fn change<T: Default>(
        &self,
        cluster: &Cluster,
        rule: &Rule,
        change: impl Fn(&mut RuleStatus, bool) -> T,
    ) -> Result<T> {
        let _turn = self.0.lock().await;
        let change = &change;
        retry_on_conflict(|_| async move {
            let object: Value = cluster.get(RULES.named(&rule.name)).await?.unwrap_or_default();
            let Some(meta) = Meta::of(&object).filter(|meta| meta.uid == rule.uid) else { return Ok(T::default()) };
            let before = status_of::<RuleStatus>(&object);
            let mut status = before.clone();
            let result = change(&mut status, meta.generation == rule.generation && !meta.is_deleting());
            if status == before {
                return Ok(result);
            }
            cluster.set_status(RULES.named(&rule.name), &meta.resource_version, &status).await.map(|()| result)
        })
        .await
    }
}
