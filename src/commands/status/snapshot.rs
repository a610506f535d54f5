//! A live inventory of a namespace that is being deleted, put through the controller's own step function.

use jiff::Timestamp;

use super::report::NamespaceReport;
use crate::api::Unlisted;
use crate::api::{Item, Teardown, User};
use crate::drain::decide::{Evidence, Failures, Finding, Inventory, Observed, Policies, Step, drain};
use crate::drain::evidence::evidence;
use crate::drain::inventory::{Lister, policies_for};
use crate::inventory::Discovery;
use crate::k8s::kinds::{EVENTS, POLICIES};
use crate::k8s::{Cluster, Result};

pub struct Snapshot {
    pub namespace: Item,
    pub inventory: Inventory,
    record: Option<Teardown>,
    policies: Policies,
    lacks_policies: bool,
}

impl Snapshot {
    pub async fn take(
        cluster: &Cluster,
        discovery: &Discovery,
        namespace: Item,
        record: Option<Teardown>,
    ) -> Result<Self> {
        let (policies, lacks_policies) = match policies_for(cluster, &namespace.meta).await {
            Err(error) if error.is_forbidden() => (Policies::default(), true),
            policies => (policies?, false),
        };
        let inventory = Lister::new(cluster, &namespace.meta.name, &policies).list_all(discovery).await?;
        Ok(Self { namespace, inventory, record, policies, lacks_policies })
    }

    /// What the controller would do now, if its record were this one.
    pub fn step(&self, teardown: &Teardown, evidence: &Evidence) -> Step<'_> {
        let (namespace, inventory) = (Some(&self.namespace), Some(&self.inventory));
        let (policies, failures, now) = (&self.policies, &Failures::default(), Timestamp::now());
        drain::step(&Observed { teardown, namespace, inventory, policies, failures, evidence, operators: None, now })
    }

    pub async fn report(mut self, cluster: &Cluster) -> NamespaceReport {
        // A kind that only this caller may not list does not block the drain.
        let failures = std::mem::take(&mut self.inventory.failures);
        let (hidden, failures): (Vec<_>, Vec<_>) = failures.into_iter().partition(Unlisted::is_forbidden);
        self.inventory.failures = failures;
        let meta = &self.namespace.meta;
        // A drain is diagnosed only for a record that has a requester.
        let requester = (!meta.is_deleting()).then(User::default);
        let stand_in = Teardown::of(meta, requester, meta.deletion_timestamp.unwrap_or_default());
        let teardown = self.record.as_ref().unwrap_or(&stand_in);
        let none = Evidence::default();
        let evidence = evidence(cluster, &meta.name, &self.step(teardown, &none).suspects, &none).await;
        let step = self.step(teardown, &evidence);

        let mut unseen: Vec<String> = hidden.iter().map(|failure| failure.resource.qualified()).collect();
        unseen.extend(self.lacks_policies.then(|| POLICIES.qualified()));
        let is_partial = !unseen.is_empty() || (self.record.is_none() && !meta.is_deleting());
        unseen.extend(evidence.lacks_events.then(|| EVENTS.qualified()));
        // A partial inventory cannot show what goes next or that nothing is left, so keep only deletions under way.
        let is_sure = |finding: &Finding| {
            let is_it = |item: &&Item| item.kind().kind == finding.entry.kind && item.meta.name == finding.entry.name;
            match self.inventory.items.iter().find(is_it) {
                Some(item) => meta.is_deleting() || item.meta.is_deleting(),
                None => finding.entry.kind != "Namespace" || !finding.entry.finalizers.is_empty(),
            }
        };
        let findings: Vec<Finding> =
            step.findings.into_iter().filter(|finding| !is_partial || is_sure(finding)).collect();
        let report = match &self.record {
            Some(record) => NamespaceReport::recorded(record, meta.is_deleting()),
            None if is_partial => NamespaceReport::partial(meta, step.status.remaining, &findings),
            None => NamespaceReport::diagnosed(meta, &step.status),
        };
        NamespaceReport { hidden_kinds: hidden.len(), unseen, ..report.with_findings(findings) }
    }
}
