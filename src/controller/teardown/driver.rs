//! Takes one Teardown to its end: read, decide, store the status, act, and again.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use tokio::sync::{Semaphore, watch};

use super::known::Known;
use super::{acts, eviction, news};
use crate::api::teardown::{Phase, Teardown};
use crate::cluster::Result;
use crate::cluster::kinds::TEARDOWNS;
use crate::controller::Context;
use crate::decide::duration::backoff;
use crate::decide::teardown::drain::{self, Situation};
use crate::decide::teardown::inventory::{Inventory, Item};
use crate::decide::teardown::policy::Policies;
use crate::decide::teardown::reasons::Evidence;
use crate::decide::teardown::refusals::Refusals;

// While nothing changes, the pause is a quarter of the time since something did, so polls thin out exponentially.
const SHORTEST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
const CANCELLED_PAUSE: Duration = Duration::from_mins(1);

const EVIDENCE_INTERVAL: Duration = Duration::from_secs(10);

pub struct Driver {
    name: String,
    context: Arc<Context>,
    looks: Arc<Semaphore>,
    nudges: watch::Receiver<()>,
    /// None forces a look at every kind.
    known: Option<Known>,
    refusals: Refusals,
    /// UIDs whose last refusal was of their DELETE.
    undeleted: HashSet<String>,
    evidence: Evidence,
    /// For which UIDs, and when.
    gathered: Option<(Vec<String>, Instant)>,
}

enum Next {
    Done,
    AtOnce,
    Wait { has_changed: bool, phase: Phase },
}

impl Driver {
    pub fn new(name: &str, context: Arc<Context>, looks: Arc<Semaphore>, nudges: watch::Receiver<()>) -> Self {
        let (refusals, evidence) = (Refusals::default(), Evidence::default());
        Self {
            name: name.to_owned(),
            context,
            looks,
            nudges,
            known: None,
            refusals,
            undeleted: HashSet::new(),
            evidence,
            gathered: None,
        }
    }

    pub async fn run(mut self) {
        let (mut failures, mut last_change) = (0, Instant::now());
        loop {
            let next = self.pass().await;
            failures = if next.is_err() { failures + 1 } else { 0 };
            let pause = match next {
                Ok(Next::Done) => return,
                Ok(Next::AtOnce) => continue,
                Ok(Next::Wait { phase: Phase::Cancelled, has_changed: false }) => CANCELLED_PAUSE,
                Ok(Next::Wait { has_changed, .. }) => {
                    last_change = if has_changed { Instant::now() } else { last_change };
                    (last_change.elapsed() / 4).clamp(SHORTEST_PAUSE, LONGEST_PAUSE)
                }
                Err(error) => {
                    if !error.is_outdated() {
                        tracing::warn!(%error, teardown = self.name, "a step of a teardown failed, and is tried again");
                    }
                    backoff(failures, SHORTEST_PAUSE * 5, LONGEST_PAUSE * 2)
                }
            };
            if let Ok(Ok(())) = tokio::time::timeout(pause, self.nudges.changed()).await {
                self.refusals.retry_all();
                (self.known, last_change) = (None, Instant::now());
            }
        }
    }

    async fn pass(&mut self) -> Result<Next> {
        let context = self.context.clone();
        let cluster = &context.cluster;
        let record = cluster.get::<Teardown>(TEARDOWNS.named(&self.name)).await?;
        let Some(teardown) = record.filter(|teardown| !teardown.phase().is_completed()) else { return Ok(Next::Done) };
        let name = &teardown.spec.namespace.name;
        let mut namespace = cluster.namespace(name).await?;
        let mut known = Known::recall(self.known.take(), cluster, &teardown, namespace.as_ref()).await?;

        let has_look =
            Situation { namespace: namespace.as_ref(), ..self.blank(&teardown, &known.policies) }.needs_look();
        if has_look {
            self.look(&teardown, &mut known).await?;
            // After the lists, so that what they found is known to be this namespace's and no namesake's.
            namespace = cluster.namespace(name).await?;
        }
        let is_due = has_look && known.is_fresh && known.inventory.is_complete() && known.is_eviction_due(&teardown);
        let evictable = if is_due { Some(eviction::evictable(cluster, &teardown, &known).await?) } else { None };
        let inventory = has_look.then_some(&known.inventory);
        let now = Timestamp::now();
        let decide = |refusals: &Refusals, evidence: &Evidence| {
            let (namespace, evictable) = (namespace.as_ref(), evictable.as_ref());
            drain::step(&Situation {
                teardown: &teardown,
                namespace,
                inventory,
                policies: &known.policies,
                refusals,
                evidence,
                evictable,
                now,
            })
        };
        let mut step = decide(&self.refusals, &self.evidence);
        let is_irreversible = step.is_irreversible(&teardown);
        if is_irreversible && !known.is_fresh {
            return Ok(Next::AtOnce);
        }
        if step.status.phase == Phase::Blocked && self.gather(name, &step.suspects).await {
            step = decide(&self.refusals, &self.evidence);
        }

        let has_changed = teardown.status.as_ref() != Some(&step.status);
        // Written even if unchanged: its version check stops a step that a Cancel has overtaken.
        if has_changed || is_irreversible {
            cluster.set_status(TEARDOWNS.named(&self.name), teardown.version(), &step.status).await?;
            news::tell(cluster, &teardown, &step, namespace.as_ref()).await;
        }
        let acting = acts::Acting { cluster, teardown: &teardown, namespace: namespace.as_ref(), nudges: &self.nudges };
        acting.carry_out(&step, &mut self.refusals, &mut self.undeleted).await?;
        let next = Next::Wait { has_changed: has_changed || step.latch, phase: step.status.phase };
        // If the stage has ended already, the next step will need a fresh look anyway.
        let has_ended = acting.go_promptly(&step.delete, &self.undeleted).await;
        drop(step);
        self.known = (has_look && !has_ended).then_some(known);
        Ok(next)
    }

    fn blank<'a>(&'a self, teardown: &'a Teardown, policies: &'a Policies) -> Situation<'a, 'a> {
        let (refusals, evidence) = (&self.refusals, &self.evidence);
        Situation {
            teardown,
            namespace: None,
            inventory: None,
            policies,
            refusals,
            evidence,
            evictable: None,
            now: Timestamp::now(),
        }
    }

    /// Looks, and keeps the refusals in step with what was found.
    async fn look(&mut self, teardown: &Teardown, known: &mut Known) -> Result<()> {
        let failed_before: Vec<String> =
            known.inventory.failures.iter().map(|failure| failure.resource.qualified()).collect();
        known.look(&self.context, &self.looks, teardown).await?;
        let Inventory { items, failures, .. } = &known.inventory;
        let failed: HashMap<String, &str> =
            failures.iter().map(|failure| (failure.resource.qualified(), failure.error.as_str())).collect();
        let listed = failed_before.iter().chain(teardown.resources()).filter(|name| !failed.contains_key(*name));
        listed.for_each(|name| self.refusals.clear(name));
        for (name, error) in &failed {
            self.refusals.note(name, error, false, Timestamp::now());
        }
        // A DELETE that timed out may have gone through after all.
        let deleting = items.iter().filter(|item| item.meta.is_deleting() && self.undeleted.remove(&item.meta.uid));
        deleting.for_each(|item| self.refusals.clear(&item.meta.uid));
        Ok(())
    }

    /// Whether there is new evidence.
    async fn gather(&mut self, namespace: &str, suspects: &[&Item]) -> bool {
        let uids: Vec<String> = suspects.iter().map(|item| item.meta.uid.clone()).collect();
        if self.gathered.as_ref().is_some_and(|(known, at)| *known == uids && at.elapsed() < EVIDENCE_INTERVAL) {
            return false;
        }
        self.evidence = self.context.cluster.evidence(namespace, suspects).await;
        self.gathered = Some((uids, Instant::now()));
        true
    }
}
