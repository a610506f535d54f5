//! Takes one Teardown to its end: read, decide, store the status, act, and again.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use tokio::sync::{Semaphore, watch};

use super::{acts, news};
use crate::api::meta::{GroupKind, Head};
use crate::api::teardown::{ObjectRef, Phase, Teardown};
use crate::cluster::Result;
use crate::cluster::access::service_account;
use crate::cluster::inventory::Look;
use crate::cluster::kinds::TEARDOWNS;
use crate::controller::Context;
use crate::decide::duration::backoff;
use crate::decide::resource::Resource;
use crate::decide::teardown::diagnosis::Evidence;
use crate::decide::teardown::drain::{self, Situation};
use crate::decide::teardown::evict;
use crate::decide::teardown::inventory::{Inventory, Item};
use crate::decide::teardown::plan::Plan;
use crate::decide::teardown::policy::Policies;
use crate::decide::teardown::refusals::Refusals;

// While nothing changes, the pause is a quarter of the time since something did, so polls thin out exponentially.
const SHORTEST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
const CANCELLED_PAUSE: Duration = Duration::from_mins(1);

/// While it only waits, a drain lists just the kinds that it waits for, and every kind this often.
const FULL_LOOK_INTERVAL: Duration = Duration::from_secs(30);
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

struct Known {
    inventory: Inventory,
    policies: Policies,
    at: Instant,
    /// The Teardown's generation and whether the namespace was Terminating. A change of either outdates the look.
    under: (Option<i64>, bool),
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
        let (mut known, is_fresh) = self.recall(&teardown, namespace.as_ref()).await?;

        let has_look =
            Situation { namespace: namespace.as_ref(), ..self.blank(&teardown, &known.policies) }.needs_look();
        if has_look {
            self.look(&teardown, &mut known, is_fresh).await?;
            // After the lists, so that what they found is known to be this namespace's and no namesake's.
            namespace = cluster.namespace(name).await?;
        }
        let is_due =
            has_look && is_fresh && known.inventory.is_complete() && is_eviction_due(&teardown, &known.policies);
        let evictable = if is_due { Some(self.evictable(&teardown, &known).await?) } else { None };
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
        if is_irreversible && !is_fresh {
            return Ok(Next::AtOnce);
        }
        if step.status.phase == Phase::Blocked && self.gather(name, &step.suspects).await {
            step = decide(&self.refusals, &self.evidence);
        }

        let has_changed = teardown.status.as_ref() != Some(&step.status);
        // Written even if unchanged: its version check stops a step that a Cancel has overtaken.
        if has_changed || is_irreversible {
            let version = teardown.metadata.resource_version.as_deref().unwrap_or_default();
            cluster.set_status::<Head>(TEARDOWNS.named(&self.name), version, &step.status).await?;
            news::tell(cluster, &teardown, &step, namespace.as_ref()).await;
        }
        let acting = acts::Acting { cluster, teardown: &teardown, namespace: namespace.as_ref(), nudges: &self.nudges };
        acting.carry_out(&step, &mut self.refusals, &mut self.undeleted).await?;
        let next = Next::Wait { has_changed: has_changed || step.latch, phase: step.status.phase };
        drop(step);
        self.known = has_look.then_some(known);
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

    /// The last look if it is still good for waiting. Otherwise an empty one, and true.
    async fn recall(&mut self, teardown: &Teardown, namespace: Option<&Item>) -> Result<(Known, bool)> {
        let under = (teardown.metadata.generation, namespace.is_none_or(|namespace| namespace.meta.is_deleting()));
        let is_good = |known: &Known| {
            let interval = if known.inventory.is_complete() { FULL_LOOK_INTERVAL } else { LONGEST_PAUSE };
            known.under == under
                && known.at.elapsed() < interval
                && !(known.inventory.is_complete() && is_eviction_due(teardown, &known.policies))
        };
        if let Some(known) = self.known.take().filter(is_good) {
            return Ok((known, false));
        }
        let policies = match namespace {
            Some(namespace) => self.context.cluster.policies_for(&namespace.meta).await?,
            None => Policies::default(),
        };
        Ok((Known { inventory: Inventory::default(), policies, at: Instant::now(), under }, true))
    }

    async fn look(&mut self, teardown: &Teardown, known: &mut Known, is_fresh: bool) -> Result<()> {
        let expected = teardown.status.as_ref().map_or(&[][..], |status| &status.resources);
        let workloads = is_fresh && is_eviction_due(teardown, &known.policies);
        let look = Look {
            bindings: true,
            workloads,
            expected,
            ..Look::new(&self.context.cluster, &teardown.spec.namespace.name, &known.policies)
        };
        let failed_before: Vec<String> =
            known.inventory.failures.iter().map(|failure| failure.resource.qualified()).collect();
        if is_fresh {
            let _turn = self.looks.acquire().await;
            known.inventory = look.at_everything(&self.context.discovery).await?;
            known.at = Instant::now();
        } else {
            let awaited = awaited_kinds(teardown, &known.inventory, known.under.1);
            look.again(&mut known.inventory, awaited).await;
        }

        let failed: HashMap<String, &str> = known
            .inventory
            .failures
            .iter()
            .map(|failure| (failure.resource.qualified(), failure.error.as_str()))
            .collect();
        failed_before
            .iter()
            .chain(expected)
            .filter(|name| !failed.contains_key(*name))
            .for_each(|name| self.refusals.clear(name));
        for (name, error) in &failed {
            self.refusals.note(name, error, false, Timestamp::now());
        }
        // A DELETE that timed out may have gone through after all.
        let deleting = known
            .inventory
            .items
            .iter()
            .filter(|item| item.meta.is_deleting() && self.undeleted.remove(&item.meta.uid));
        deleting.for_each(|item| self.refusals.clear(&item.meta.uid));
        Ok(())
    }

    /// If a right cannot be checked, nothing is evicted.
    async fn evictable(&self, teardown: &Teardown, known: &Known) -> Result<HashSet<String>> {
        let namespace = &teardown.spec.namespace.name;
        let kinds = evict::kinds_needing_operators(&Plan::new(&known.inventory, &known.policies));
        let (mut is_operator, mut evictable) = (HashMap::new(), HashSet::new());
        for (workload, account) in evict::candidates(teardown, &known.inventory) {
            if !is_operator.contains_key(&account) {
                is_operator.insert(account.clone(), self.may_update_any(namespace, &account, &kinds).await?);
            }
            evictable.extend((!is_operator[&account]).then(|| workload.meta.uid.clone()));
        }
        Ok(evictable)
    }

    async fn may_update_any(&self, namespace: &str, account: &str, kinds: &[&Resource]) -> Result<bool> {
        let user = service_account(namespace, account);
        for kind in kinds {
            for verb in ["update", "patch"] {
                if self.context.cluster.is_allowed(&user, verb, kind, namespace, "").await? {
                    return Ok(true);
                }
            }
        }
        Ok(false)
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

fn is_eviction_due(teardown: &Teardown, policies: &Policies) -> bool {
    teardown.status.as_ref().is_some_and(|status| evict::is_due(status, policies, Timestamp::now()))
}

/// It must cover every announced deletion, which would otherwise be taken for one that did not happen.
fn awaited_kinds(teardown: &Teardown, inventory: &Inventory, is_terminating: bool) -> HashSet<Arc<Resource>> {
    let status = teardown.status.as_ref();
    let announced: HashSet<GroupKind> =
        status.iter().flat_map(|status| &status.deleting).map(ObjectRef::group_kind).collect();
    let is_drained = |resource: &Resource| {
        announced.contains(&resource.kind)
            || status.is_some_and(|status| status.resources.contains(&resource.qualified()))
    };
    let held: HashSet<&Arc<Resource>> =
        inventory.items.iter().filter(|item| !item.meta.finalizers.is_empty()).map(|item| &item.resource).collect();
    let present: HashSet<&Arc<Resource>> = inventory.items.iter().map(|item| &item.resource).collect();
    let awaited =
        present.into_iter().filter(|resource| is_terminating || held.contains(resource) || is_drained(resource));
    awaited.chain(inventory.failures.iter().map(|failure| &failure.resource)).cloned().collect()
}
