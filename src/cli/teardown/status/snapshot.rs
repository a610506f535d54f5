//! A live look at a namespace that is being deleted, put through the controller's own step function.

use jiff::Timestamp;

use super::report::NamespaceReport;
use crate::api::teardown::Teardown;
use crate::cluster::discovery::Discovery;
use crate::cluster::inventory::Look;
use crate::cluster::{Cluster, Result};
use crate::decide::teardown::drain::{self, Situation, Step};
use crate::decide::teardown::inventory::{Inventory, Item};
use crate::decide::teardown::policy::Policies;
use crate::decide::teardown::reasons::Evidence;
use crate::decide::teardown::refusals::Refusals;

pub struct Snapshot {
    pub namespace: Item,
    pub inventory: Inventory,
    record: Option<Teardown>,
    policies: Policies,
}

impl Snapshot {
    pub async fn take(
        cluster: &Cluster,
        discovery: &Discovery,
        namespace: Item,
        record: Option<Teardown>,
    ) -> Result<Self> {
        let policies = match cluster.policies_for(&namespace.meta).await {
            Err(error) if error.code() == Some(403) => Policies::default(),
            policies => policies?,
        };
        let inventory = Look::new(cluster, &namespace.meta.name, &policies).at_everything(discovery).await?;
        Ok(Self { namespace, inventory, record, policies })
    }

    /// What the controller would do now, if its record were this one.
    pub fn step(&self, teardown: &Teardown, evidence: &Evidence) -> Step<'_> {
        let (namespace, inventory) = (Some(&self.namespace), Some(&self.inventory));
        let refusals = &Refusals::default();
        drain::step(&Situation {
            teardown,
            namespace,
            inventory,
            policies: &self.policies,
            refusals,
            evidence,
            evictable: None,
            now: Timestamp::now(),
        })
    }

    pub async fn report(mut self, cluster: &Cluster) -> NamespaceReport {
        // What the caller may not list is the caller's blind spot, and blocks nothing.
        let failures = std::mem::take(&mut self.inventory.failures);
        let (hidden, failures): (Vec<_>, Vec<_>) = failures.into_iter().partition(|failure| failure.is_forbidden);
        self.inventory.failures = failures;
        let meta = &self.namespace.meta;
        let stand_in = Teardown::of(meta, None, meta.deletion_timestamp.unwrap_or_default());
        let teardown = self.record.as_ref().unwrap_or(&stand_in);
        let evidence = cluster.evidence(&meta.name, &self.step(teardown, &Evidence::default()).suspects).await;
        let step = self.step(teardown, &evidence);
        let report = match &self.record {
            Some(record) => NamespaceReport::recorded(record, meta.is_deleting()),
            None => NamespaceReport::diagnosed(meta, &step.status),
        };
        report.with_findings(step.findings, hidden.len())
    }
}
