//! Takes the steps of a drain that is listed afresh each time: a release's, or one that a command runs.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use futures::future::BoxFuture;
use futures::{StreamExt, stream};
use jiff::Timestamp;

use super::decide::{Evidence, Failures, Inventory, Observed, Operators, Policies, Step};
use super::evidence::evidence;
use super::operators::review_access;
use crate::api::{Item, Phase, Teardown};
use crate::k8s::{Cluster, Result};

const CONCURRENT_WRITES: usize = 16;
const EVIDENCE_INTERVAL: Duration = Duration::from_secs(10);

// While nothing changes, the pause is a quarter of the time since something did.
const SHORTEST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(3);

pub type Write<'a> = BoxFuture<'a, (&'a Item, Result<()>)>;

/// What is remembered between steps.
#[derive(Default)]
pub struct Stepper {
    failures: Failures,
    /// The resources whose last list failed.
    unlisted: HashSet<String>,
    evidence: Evidence,
    gathered: Option<Instant>,
    last_change: Option<Instant>,
}

impl Stepper {
    /// Calls `step`, and again with access reviews or with evidence if it has a use for them.
    pub async fn decide<'a>(
        &mut self,
        cluster: &Cluster,
        teardown: &Teardown,
        policies: &Policies,
        inventory: Option<&'a Inventory>,
        step: impl Fn(Observed<'a, '_>) -> Step<'a>,
    ) -> Step<'a> {
        inventory.inspect(|inventory| self.note_lists(inventory));
        let (failures, now) = (&self.failures, Timestamp::now());
        let decide = |evidence: &Evidence, operators: Option<&Operators>| {
            step(Observed { teardown, namespace: None, inventory, policies, failures, evidence, operators, now })
        };
        let (mut next, mut operators) = (decide(&self.evidence, None), None);
        if let Some(inventory) = inventory.filter(|_| next.needs_operators) {
            let mut answers = Operators::default();
            // An account that could not be asked about counts as an operator.
            if let Err(error) = review_access(cluster, &inventory.items, &mut answers).await {
                tracing::warn!(%error, teardown = teardown.name(), "cannot tell which workloads are operators, so all are spared");
            }
            operators = Some(answers);
            next = decide(&self.evidence, operators.as_ref());
        }
        let is_stale =
            self.gathered.is_none_or(|at| at.elapsed() > EVIDENCE_INTERVAL) || teardown.phase() != Phase::Blocked;
        if let Some(first) = next.suspects.first().filter(|_| next.status.phase == Phase::Blocked && is_stale) {
            self.evidence = evidence(cluster, &first.meta.namespace, &next.suspects, &self.evidence).await;
            self.gathered = Some(Instant::now());
            next = decide(&self.evidence, operators.as_ref());
        }
        if teardown.status.as_ref() != Some(&next.status) {
            self.last_change = Some(Instant::now());
        }
        next
    }

    fn note_lists(&mut self, inventory: &Inventory) {
        let failed = inventory.failures.iter().map(|failure| failure.resource.qualified()).collect();
        std::mem::replace(&mut self.unlisted, failed)
            .difference(&self.unlisted)
            .for_each(|name| self.failures.clear(name));
        for failure in &inventory.failures {
            self.failures.note(&failure.resource.qualified(), &failure.error.to_string(), false, Timestamp::now());
        }
    }

    pub async fn write_all(&mut self, writes: Vec<Write<'_>>, failure: &str) {
        let results: Vec<_> = stream::iter(writes).buffer_unordered(CONCURRENT_WRITES).collect().await;
        for (item, result) in results {
            note(&mut self.failures, item, result, failure);
        }
    }

    pub fn pause(&self) -> Duration {
        (self.last_change.map_or(LONGEST_PAUSE, |at| at.elapsed() / 4)).clamp(SHORTEST_PAUSE, LONGEST_PAUSE)
    }
}

/// Records a failed write, and returns true for one. A conflict or a 404 is left to the next step.
pub fn note(failures: &mut Failures, item: &Item, result: Result<()>, failure: &str) -> bool {
    let Some(error) = result.err().filter(|error| !error.is_stale_write()) else {
        failures.clear(&item.meta.uid);
        return false;
    };
    tracing::warn!(%error, namespace = item.meta.namespace, object = %item, "{failure}");
    failures.note(&item.meta.uid, &format!("{failure}: {error}"), error.is_refusal(), Timestamp::now());
    true
}
