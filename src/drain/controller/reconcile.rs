//! Takes one Teardown to its end: read, decide, store the status, act, and again.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use tokio::sync::{Semaphore, watch};

use super::execute::Executor;
use super::inventory_cache::InventoryCache;
use super::{Context, events};
use crate::api::{Item, Phase, Teardown, keys};
use crate::drain::access::revocations;
use crate::drain::decide::{Evidence, Failures, Inventory, Observed, Operators, Policies, access, drain};
use crate::drain::evidence::evidence;
use crate::drain::inventory::read_namespace;
use crate::drain::operators::review_access;
use crate::drain::requester::only_kubernetes_may_delete;
use crate::k8s::Result;
use crate::k8s::kinds::TEARDOWNS;

// While nothing changes, the pause is a quarter of the time since something did, so polls thin out exponentially.
const SHORTEST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
const CANCELLED_PAUSE: Duration = Duration::from_mins(1);

const EVIDENCE_INTERVAL: Duration = Duration::from_secs(10);
const REVOCATION_INTERVAL: Duration = Duration::from_secs(30);

/// How long access reviews are reused to say what the next step is. A deletion is always based on new ones.
const OPERATORS_TTL: Duration = Duration::from_mins(5);
const OPERATORS_RETRY: Duration = Duration::from_secs(10);

pub struct Reconciler {
    name: String,
    context: Arc<Context>,
    full_lists: Arc<Semaphore>,
    interrupts: watch::Receiver<()>,
    /// None forces a list of every kind.
    cache: Option<InventoryCache>,
    failures: Failures,
    /// The UIDs of objects whose last failed write was a DELETE.
    undeleted: HashSet<String>,
    evidence: Evidence,
    /// The UIDs that `evidence` is about, and when it was gathered.
    gathered: Option<(Vec<String>, Instant)>,
    /// The next list must be thorough, because widening has something to decide.
    needs_operators: bool,
    /// The answers so far, and when the first was given.
    operators: Option<(Operators, Instant)>,
    /// When an access review last failed.
    review_failed: Option<Instant>,
    /// When people's access was last taken away.
    revoked: Option<Instant>,
    /// By UID, for the objects whose DELETE was refused: whether Kubernetes' own controller may delete them.
    is_for_kubernetes: HashMap<String, bool>,
    last_change: Instant,
}

enum Next {
    Done,
    AtOnce,
    Wait { has_changed: bool, phase: Phase },
}

impl Reconciler {
    pub fn new(name: &str, context: Arc<Context>, full_lists: Arc<Semaphore>, interrupts: watch::Receiver<()>) -> Self {
        Self {
            name: name.to_owned(),
            context,
            full_lists,
            interrupts,
            cache: None,
            failures: Failures::default(),
            undeleted: HashSet::new(),
            evidence: Evidence::default(),
            gathered: None,
            needs_operators: false,
            operators: None,
            review_failed: None,
            revoked: None,
            is_for_kubernetes: HashMap::new(),
            last_change: Instant::now(),
        }
    }

    /// Gives the pause before the next reconcile, or None if the Teardown has ended.
    pub async fn reconcile(&mut self) -> Result<Option<Duration>> {
        if self.interrupts.borrow_and_update().has_changed() {
            self.failures.retry_all();
            (self.cache, self.last_change) = (None, Instant::now());
        }
        let next = self.step().await.inspect_err(|error| {
            if !error.is_stale_write() {
                tracing::warn!(%error, teardown = self.name, "a step of a teardown failed, and is tried again");
            }
        })?;
        Ok(match next {
            Next::Done => None,
            Next::AtOnce => Some(Duration::ZERO),
            Next::Wait { phase: Phase::Cancelled, has_changed: false } => Some(CANCELLED_PAUSE),
            Next::Wait { has_changed, .. } => {
                self.last_change = if has_changed { Instant::now() } else { self.last_change };
                Some((self.last_change.elapsed() / 4).clamp(SHORTEST_PAUSE, LONGEST_PAUSE))
            }
        })
    }

    async fn step(&mut self) -> Result<Next> {
        let context = self.context.clone();
        let cluster = &context.cluster;
        let record = cluster.get::<Teardown>(TEARDOWNS.named(&self.name)).await?;
        let Some(teardown) = record.filter(|teardown| !teardown.phase().is_completed()) else { return Ok(Next::Done) };
        let name = &teardown.spec.namespace.name;
        let mut namespace = read_namespace(cluster, name).await?;
        let mut cache = InventoryCache::recall(self.cache.take(), cluster, &teardown, namespace.as_ref()).await?;

        let has_inventory =
            Observed { namespace: namespace.as_ref(), ..self.blank(&teardown, &cache.policies) }.needs_inventory();
        let is_stalled = teardown.status.as_ref().is_some_and(|status| status.next_step.is_some());
        let thorough = has_inventory && cache.is_fresh && (std::mem::take(&mut self.needs_operators) || is_stalled);
        if has_inventory {
            self.refresh(&teardown, &mut cache, thorough).await?;
            // Read again after listing, to be sure that the objects are not those of a new namespace of the same name.
            namespace = read_namespace(cluster, name).await?;
        }
        self.operators.take_if(|(_, asked)| asked.elapsed() > OPERATORS_TTL);
        let reuses_reviews = self.operators.is_some();
        let operators = if thorough { self.operators(&cache.inventory).await } else { None };
        let inventory = has_inventory.then_some(&cache.inventory);
        let now = Timestamp::now();
        let decide = |failures: &Failures, evidence: &Evidence| {
            let (namespace, operators) = (namespace.as_ref(), operators.as_ref());
            let (teardown, policies) = (&teardown, &cache.policies);
            drain::step(&Observed { teardown, namespace, inventory, policies, failures, evidence, operators, now })
        };
        let mut step = decide(&self.failures, &self.evidence);
        if step.is_irreversible(&teardown) && !cache.is_fresh {
            return Ok(Next::AtOnce);
        }
        if reuses_reviews && !step.propagation.is_empty() {
            (self.operators, self.needs_operators) = (None, true);
            return Ok(Next::AtOnce);
        }
        self.needs_operators =
            step.needs_operators && self.review_failed.is_none_or(|at| at.elapsed() > OPERATORS_RETRY);
        if step.status.phase == Phase::Blocked && self.gather(name, &step.suspects).await {
            step = decide(&self.failures, &self.evidence);
        }

        let is_due = access::is_due(&teardown, &step.status, &cache.policies, now)
            && self.revoked.is_none_or(|at| at.elapsed() > REVOCATION_INTERVAL);
        let mut edits = Vec::new();
        if let (Some(requester), Some(inventory)) =
            (&teardown.spec.requester, inventory.filter(|_| is_due && !step.latch))
        {
            if !cache.is_fresh {
                return Ok(Next::AtOnce);
            }
            let found = revocations(cluster, name, requester, &inventory.items).await;
            let found =
                found.inspect_err(|error| tracing::warn!(%error, teardown = self.name, "cannot read who has access"));
            edits = access::announce(&mut step, found.unwrap_or_default());
        }

        let has_changed = teardown.status.as_ref() != Some(&step.status);
        // Written even if unchanged: its version check stops a step that a Cancel has overtaken.
        if has_changed || step.is_irreversible(&teardown) {
            cluster.set_status(TEARDOWNS.named(&self.name), teardown.version(), &step.status).await?;
            events::record_events(cluster, &teardown, &step, namespace.as_ref()).await;
        }
        let (may_impersonate, interrupts) = (context.may_impersonate, &self.interrupts);
        let executor =
            Executor { cluster, teardown: &teardown, namespace: namespace.as_ref(), may_impersonate, interrupts };
        executor.execute(&step, &mut self.failures, &mut self.undeleted).await?;
        executor.revoke(&edits).await;
        self.revoked = is_due.then(Instant::now).or(self.revoked);
        let wait = Next::Wait { has_changed: has_changed || step.latch, phase: step.status.phase };
        let next = if self.needs_operators { Next::AtOnce } else { wait };
        // If the stage has ended already, the next step will need a full list anyway.
        let has_ended = executor.go_promptly(&step.delete, &self.undeleted).await;
        drop(step);
        self.cache = (has_inventory && !has_ended && !self.needs_operators).then_some(cache);
        Ok(next)
    }

    fn blank<'a>(&'a self, teardown: &'a Teardown, policies: &'a Policies) -> Observed<'a, 'a> {
        let (failures, evidence, now) = (&self.failures, &self.evidence, Timestamp::now());
        Observed { teardown, namespace: None, inventory: None, policies, failures, evidence, operators: None, now }
    }

    /// None if an access review fails: any workload could then be an operator.
    async fn operators(&mut self, inventory: &Inventory) -> Option<Operators> {
        let (operators, _) = self.operators.get_or_insert_with(|| (Operators::default(), Instant::now()));
        if let Err(error) = review_access(&self.context.cluster, &inventory.items, operators).await {
            tracing::warn!(%error, teardown = self.name, "cannot tell which workloads are operators, so the drain does not widen");
            self.review_failed = Some(Instant::now());
            return None;
        }
        Some(operators.clone())
    }

    /// Refreshes the inventory, and updates `failures` to match it.
    async fn refresh(&mut self, teardown: &Teardown, cache: &mut InventoryCache, thorough: bool) -> Result<()> {
        let failed_before: Vec<String> =
            cache.inventory.failures.iter().map(|failure| failure.resource.qualified()).collect();
        cache.refresh(&self.context, &self.full_lists, teardown, thorough).await?;
        self.leave_to_kubernetes(&mut cache.inventory.items).await;
        let Inventory { items, failures, .. } = &cache.inventory;
        let failed: HashMap<String, String> =
            failures.iter().map(|failure| (failure.resource.qualified(), failure.error.to_string())).collect();
        let listed = failed_before.iter().chain(teardown.resources()).filter(|name| !failed.contains_key(*name));
        listed.for_each(|name| self.failures.clear(name));
        for (name, error) in &failed {
            self.failures.note(name, error, false, Timestamp::now());
        }
        // A DELETE that timed out may have gone through after all.
        let deleting = items.iter().filter(|item| item.meta.is_deleting() && self.undeleted.remove(&item.meta.uid));
        deleting.for_each(|item| self.failures.clear(&item.meta.uid));
        Ok(())
    }

    /// Treats as labelled `skip` what admission lets only the namespace controller delete.
    async fn leave_to_kubernetes(&mut self, items: &mut [Item]) {
        for item in
            items.iter_mut().filter(|item| self.context.may_impersonate && self.undeleted.contains(&item.meta.uid))
        {
            let uid = &item.meta.uid;
            if self.failures.get(uid).is_some_and(|failure| failure.is_refusal)
                && !self.is_for_kubernetes.contains_key(uid)
            {
                self.is_for_kubernetes
                    .insert(uid.clone(), only_kubernetes_may_delete(&self.context.cluster, item).await);
            }
            if self.is_for_kubernetes.get(uid) == Some(&true) {
                item.meta.labels.insert(keys::TEARDOWN.to_owned(), "skip".to_owned());
            }
        }
    }

    /// Gathers evidence on the suspects, unless it is recent. Returns whether it did.
    async fn gather(&mut self, namespace: &str, suspects: &[&Item]) -> bool {
        let uids: Vec<String> = suspects.iter().map(|item| item.meta.uid.clone()).collect();
        if self.gathered.as_ref().is_some_and(|(cache, at)| *cache == uids && at.elapsed() < EVIDENCE_INTERVAL) {
            return false;
        }
        self.evidence = evidence(&self.context.cluster, namespace, suspects, &self.evidence).await;
        self.gathered = Some((uids, Instant::now()));
        true
    }
}
