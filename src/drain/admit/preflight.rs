//! Lists a namespace that is about to be deleted, and dry-runs its drain.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::future::{BoxFuture, Shared};
use futures::{FutureExt, StreamExt, TryFutureExt, stream};
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::Context;
use crate::api::{Meta, Resource};
use crate::drain::decide::webhooks::first_covering;
use crate::drain::decide::{Inventory, Plan, Policies, cascade, protect};
use crate::drain::hosting::hosting_warnings;
use crate::drain::requester::{admission, only_kubernetes_may_delete};
use crate::drain::subject::namespace::Lister;
use crate::k8s::{Deletion, Error, Result};
use crate::runtime::tasks;
use crate::util::text;

/// A preflight lists every kind, so hundreds of namespaces at once would swamp the API server.
const MAX_RUNNING: usize = 2;
const MAX_ADMITTED: usize = 8;
const CONCURRENT_DRY_RUNS: usize = 16;

/// How long the result of a preflight that outlasted its request is kept for the client's retry.
const KEPT_FOR: Duration = Duration::from_secs(45);

/// The count of requests turned away is halved after this long.
const CROWD_WINDOW: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct Preflight {
    /// The plan's stages. Empty if there is nothing to drain.
    pub outline: Vec<String>,
    /// A few of the objects that go first.
    pub first_stage: String,
    pub objects: usize,
    pub warnings: Vec<String>,
    pub obstacle: Option<Obstacle>,
    /// An object is protected, or a cleanup would destroy more than the namespace.
    pub refusal: Option<String>,
    /// A policy sets `startAfter`.
    pub is_delayed: bool,
}

/// What would stop the drain.
#[derive(Clone)]
pub enum Obstacle {
    /// Orderly lacks a right. Kubernetes' own controller has it.
    NoRight(String),
    Refused(String),
    Failed(String),
}

impl Obstacle {
    pub fn into_reason(self) -> String {
        let (Self::NoRight(why) | Self::Refused(why) | Self::Failed(why)) = self;
        why
    }
}

type Running = Shared<BoxFuture<'static, (Instant, Result<Preflight>)>>;

pub struct Preflights {
    admitted: Arc<Semaphore>,
    running: Semaphore,
    /// By namespace UID. A retry joins the preflight that its first try began.
    begun: Mutex<HashMap<String, Running>>,
    /// When the current window began, and how many requests have been turned away.
    turned_away: Mutex<(Instant, u32)>,
}

impl Default for Preflights {
    fn default() -> Self {
        let admitted = Arc::new(Semaphore::new(MAX_ADMITTED));
        let turned_away = Mutex::new((Instant::now(), 0));
        Self { admitted, running: Semaphore::new(MAX_RUNNING), begun: Mutex::default(), turned_away }
    }
}

impl Preflights {
    fn admit(&self) -> Option<OwnedSemaphorePermit> {
        self.admitted.clone().try_acquire_owned().ok()
    }

    /// The Retry-After for a client that is turned away. It grows with their number, since each has few retries.
    pub fn retry_seconds(&self) -> u32 {
        let mut crowd = self.turned_away.lock();
        if crowd.0.elapsed() > CROWD_WINDOW {
            *crowd = (Instant::now(), crowd.1 / 2);
        }
        crowd.1 += 1;
        let span = (crowd.1 / 2).clamp(1, 60);
        // Stepping by a prime scatters the clients over the span.
        1 + span / 4 + crowd.1.wrapping_mul(61) % span
    }
}

/// None if this replica is too busy.
pub async fn preflight(context: &Arc<Context>, namespace: &Meta, rehearse: bool) -> Option<Result<Preflight>> {
    let preflights = &context.limits.preflights;
    let key = format!("{}/{rehearse}", namespace.uid);
    let running = {
        let mut begun = preflights.begun.lock();
        // Never reuse an empty result: objects may have been created since, and would go undrained.
        let is_usable = |(ended, result): &(Instant, Result<Preflight>)| {
            let is_go_ahead = |preflight: &Preflight| preflight.objects > 0 && preflight.refusal.is_none();
            ended.elapsed() < KEPT_FOR && result.as_ref().is_ok_and(is_go_ahead)
        };
        begun.retain(|_, running| running.peek().is_none_or(is_usable));
        if let Some(running) = begun.get(&key) {
            running.clone()
        } else {
            let runtime = &context.background.runtime;
            let (place, context, namespace) = (preflights.admit()?, context.clone(), namespace.clone());
            let task = runtime.spawn(async move {
                let _turn = (place, context.limits.preflights.running.acquire().await);
                let result = run(&context, &namespace, rehearse).await;
                (Instant::now(), result)
            });
            let failed = |_| (Instant::now(), Err(Error::PANICKED));
            let running = task.unwrap_or_else(failed).boxed().shared();
            // Polled to completion even if the client gives up, so that `peek` sees the result and it can expire.
            tasks::spawn_finite("preflight", running.clone());
            begun.insert(key.clone(), running.clone());
            running
        }
    };
    let (_, result) = running.await;
    preflights.begun.lock().remove(&key);
    Some(result)
}

/// What the namespace holds. None if this replica is too busy, or cannot tell.
pub async fn contents(context: &Arc<Context>, name: &str) -> Option<Inventory> {
    let (place, shared, name) = (context.limits.preflights.admit()?, context.clone(), name.to_owned());
    let list = async move {
        let _turn = (place, shared.limits.preflights.running.acquire().await);
        Lister::new(&shared.lists, &name, &Policies::default()).list_all().await
    };
    context.background.run(list).await.ok()
}

async fn run(context: &Context, namespace: &Meta, rehearse: bool) -> Result<Preflight> {
    let cluster = &context.background.cluster;
    let policies = context.lists.policies(namespace).await?.unwrap_or_default();
    let lister = Lister::new(&context.lists, &namespace.name, &policies);
    let (inventory, mut warnings) = tokio::join!(lister.list_all(), hosting_warnings(cluster, &namespace.name));
    let inventory = inventory?;
    let plan = Plan::new(&inventory, &policies);
    if !inventory.stale.is_empty() {
        let names = text::some_of(&inventory.stale, 3, inventory.stale.len());
        warnings.push(format!("APIService {names} is down: its objects cannot be seen, and Kubernetes finishes no namespace until it is back or removed"));
    }
    let refusal = match protect::of_contents(&namespace.name, &inventory.items) {
        None => {
            let cascades =
                context.cascades(&context.discovery.cached()).of_namespace(namespace, &inventory.items).await?;
            cascade::refusal(&format!("namespace {}", namespace.name), &cascades).map(|lines| lines.join(". "))
        }
        protected => protected,
    };
    let obstacle = match unlisted(&inventory) {
        None if rehearse && refusal.is_none() && !plan.is_empty() => refused_delete(context, lister, &plan).await?,
        obstacle => obstacle,
    };
    let front = plan.front();
    let first_stage = text::some_of(front.iter().map(|place| place.item), 3, front.len());
    Ok(Preflight {
        outline: plan.outline(),
        first_stage,
        objects: plan.planned.len(),
        warnings,
        obstacle,
        refusal,
        is_delayed: !policies.start_after().is_zero(),
    })
}

fn unlisted(inventory: &Inventory) -> Option<Obstacle> {
    let failure = inventory.failures.iter().min_by_key(|failure| !failure.is_forbidden())?;
    let why = format!("{} cannot be listed: {}", failure.resource.kind, failure.error);
    Some(if failure.is_forbidden() { Obstacle::NoRight(why) } else { Obstacle::Failed(why) })
}

async fn refused_delete(context: &Context, lister: Lister<'_>, plan: &Plan<'_>) -> Result<Option<Obstacle>> {
    let (cluster, mut thorough) = (&lister.reader.cluster, None);
    let aggregated = cluster.aggregated_apis().await?;
    let places =
        plan.planned.iter().filter(|place| !place.item.meta.is_deleting() && place.item.allows_dry_run(&aggregated));
    // Where no webhook or policy judges a kind's DELETE, a few of its objects stand for all.
    let others = if plan.planned.len() > CONCURRENT_DRY_RUNS { admission(cluster).await.ok() } else { None };
    let mut tried: HashMap<&Resource, usize> = HashMap::new();
    let places = places.filter(|place| {
        let count = tried.entry(&place.item.resource).and_modify(|count| *count += 1).or_default();
        *count < CONCURRENT_DRY_RUNS
            || others.as_ref().is_none_or(|all| first_covering(all, &place.item.resource).is_some())
    });
    let dry_runs = places.map(|place| {
        let deletion = Deletion::of(&place.item.resource, &place.item.meta, None).dry_run();
        async move { (place, cluster.delete(deletion).await) }.boxed()
    });
    let mut dry_runs = stream::iter(dry_runs.collect::<Vec<_>>()).buffer_unordered(CONCURRENT_DRY_RUNS);
    while let Some((place, result)) = dry_runs.next().await {
        let Some(error) = result.err().filter(|error| !error.is_stale_write()) else { continue };
        let why = format!("{} cannot be deleted: {error}", place.item);
        if error.is_lasting() {
            return Ok(Some(Obstacle::NoRight(why)));
        } else if !error.is_refusal() {
            return Ok(Some(Obstacle::Failed(why)));
        } else if place.after.is_some()
            || (context.may_impersonate && only_kubernetes_may_delete(cluster, place.item).await)
        {
            continue;
        }
        // Many webhooks refuse to delete an object only while it has users, and those go too.
        let inventory = match &thorough {
            Some(inventory) => inventory,
            None => thorough.insert(Lister { thorough: true, ..lister }.list_all().await?),
        };
        if !inventory.is_named_by_others(place.item) {
            return Ok(Some(Obstacle::Refused(why)));
        }
    }
    Ok(None)
}
