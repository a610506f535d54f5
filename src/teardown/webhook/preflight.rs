//! The look at a namespace that is about to be deleted, and the dry run of its drain.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::future::{BoxFuture, Shared};
use futures::{FutureExt, StreamExt, TryFutureExt, stream};
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::Context;
use crate::api::Meta;
use crate::k8s::{Cluster, Deletion, Error, Result};
use crate::runtime::tasks;
use crate::teardown::decide::{Inventory, Plan, Policies};
use crate::teardown::inventory::{Lister, hosting_warnings, policies_for};
use crate::util::text;

/// A look is one list for each kind, so hundreds of namespaces at once would swamp the API server.
const MAX_RUNNING: usize = 2;
const MAX_ADMITTED: usize = 8;
const CONCURRENT_DRY_RUNS: usize = 16;

/// How long a survey that outlasted its request waits for the client's retry.
const KEPT_FOR: Duration = Duration::from_secs(45);

/// The window in which requests that were turned away count as a crowd.
const CROWD_WINDOW: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct Preflight {
    /// The plan's stages. Empty if there is nothing to drain.
    pub outline: Vec<String>,
    /// A few of the objects that go first.
    pub first_stage: String,
    pub objects: usize,
    pub warnings: Vec<String>,
    /// What would stop the drain, and the API server's answer if it gave one.
    pub obstacle: Option<(String, Option<Error>)>,
}

type Running = Shared<BoxFuture<'static, (Instant, Result<Preflight>)>>;

pub struct Preflights {
    admitted: Arc<Semaphore>,
    running: Semaphore,
    /// By namespace UID. A retry joins the survey that its first try began.
    begun: Mutex<HashMap<String, Running>>,
    /// Since when, and how many.
    turned_away: Mutex<(Instant, u32)>,
}

impl Default for Preflights {
    fn default() -> Self {
        let admitted = Arc::new(Semaphore::new(MAX_ADMITTED));
        Self {
            admitted,
            running: Semaphore::new(MAX_RUNNING),
            begun: Mutex::default(),
            turned_away: Mutex::new((Instant::now(), 0)),
        }
    }
}

impl Preflights {
    fn admit(&self) -> Option<OwnedSemaphorePermit> {
        self.admitted.clone().try_acquire_owned().ok()
    }

    /// Seconds after which a client that was turned away should be back. A crowd is spread out, so that its few retries last.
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
        // That there was nothing to drain is never taken from an earlier request.
        let is_usable = |(ended, result): &(Instant, Result<Preflight>)| {
            ended.elapsed() < KEPT_FOR && result.as_ref().is_ok_and(|preflight| preflight.objects > 0)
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
            // Polled to its end, so that `peek` shows when that was.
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
        Lister::new(&shared.background.cluster, &name, &Policies::default()).list_all(&shared.discovery).await
    };
    context.background.run(list).await.ok()
}

async fn run(context: &Context, namespace: &Meta, rehearse: bool) -> Result<Preflight> {
    let cluster = &context.background.cluster;
    let policies = policies_for(cluster, namespace).await?;
    let look = Lister::new(cluster, &namespace.name, &policies);
    let (inventory, mut warnings) =
        tokio::join!(look.list_all(&context.discovery), hosting_warnings(cluster, &namespace.name));
    let inventory = inventory?;
    let plan = Plan::new(&inventory, &policies);
    if !inventory.stale.is_empty() {
        let names = text::some_of(&inventory.stale, 3, inventory.stale.len());
        warnings.push(format!("APIService {names} is down: its objects cannot be seen, and Kubernetes finishes no namespace until it is back or removed"));
    }
    let obstacle = match unlisted(&inventory) {
        None if rehearse && !plan.is_empty() => refused_delete(cluster, &plan, &cluster.aggregated_apis().await?).await,
        obstacle => obstacle,
    };
    let front = plan.front();
    let first_stage = text::some_of(front.iter().map(|place| place.item), 3, front.len());
    Ok(Preflight { outline: plan.outline(), first_stage, objects: plan.planned.len(), warnings, obstacle })
}

fn unlisted(inventory: &Inventory) -> Option<(String, Option<Error>)> {
    inventory
        .failures
        .first()
        .map(|failure| (format!("{} cannot be listed: {}", failure.resource.kind, failure.error), None))
}

async fn refused_delete(
    cluster: &Cluster,
    plan: &Plan<'_>,
    aggregated_apis: &HashSet<String>,
) -> Option<(String, Option<Error>)> {
    let items = plan
        .planned
        .iter()
        .map(|place| place.item)
        .filter(|item| !item.meta.is_deleting() && item.allows_dry_run(aggregated_apis));
    let dry_runs: Vec<_> = items
        .map(|item| {
            async move { (item, cluster.delete(Deletion::of(&item.resource, &item.meta, None).dry_run()).await) }
                .boxed()
        })
        .collect();
    let mut dry_runs = stream::iter(dry_runs).buffer_unordered(CONCURRENT_DRY_RUNS);
    while let Some((item, result)) = dry_runs.next().await {
        if let Some(error) = result.err().filter(|error| !error.is_stale_write()) {
            return Some((format!("{item} cannot be deleted: {error}"), Some(error)));
        }
    }
    None
}
