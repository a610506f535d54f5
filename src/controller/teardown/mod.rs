//! Gives each open Teardown a driver, and does the chores around them.

mod acts;
mod chores;
mod driver;
mod eviction;
mod known;
mod news;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use serde::Deserialize;
use tokio::sync::{Semaphore, watch};
use tokio_util::task::AbortOnDropHandle;

use self::chores::Chores;
use self::driver::Driver;
use super::Context;
use crate::api::teardown::{Phase, Teardown};
use crate::cluster::kinds::{NAMESPACES, TEARDOWNS};
use crate::cluster::watch::{Change, Mirror, Scope};
use crate::decide::teardown::reach::Reach;
use crate::metrics::METRICS;

/// A look is one list for each kind, and hundreds of drains must leave the API server to others too.
const MAX_LOOKS: usize = 2;
const CHORE_INTERVAL: Duration = Duration::from_millis(500);

struct Driven {
    namespace: String,
    generation: Option<i64>,
    /// Tells the driver that something other than its own work has changed.
    nudge: watch::Sender<()>,
    task: AbortOnDropHandle<()>,
}

pub async fn run(context: Arc<Context>, policies: Mirror) {
    if context.reach == Reach::Off {
        return;
    }
    let chores = Chores::new(context.clone(), policies.clone());
    tokio::join!(supervise(&context, &chores, policies), async {
        loop {
            tokio::time::sleep(CHORE_INTERVAL).await;
            chores.run().await;
        }
    });
}

async fn supervise(context: &Arc<Context>, chores: &Chores, mut policies: Mirror) {
    let mut teardowns = context.cluster.watch_objects(&TEARDOWNS, &Scope::all());
    let mut namespaces = context.cluster.watch_metas(&NAMESPACES, &Scope::all());
    let looks = Arc::new(Semaphore::new(MAX_LOOKS));
    // By the Teardown's name.
    let mut driven: HashMap<String, Driven> = HashMap::new();
    let mut revive = tokio::time::interval(Duration::from_secs(10));
    loop {
        tokio::select! {
            Some(change) = teardowns.next() => {
                let change = change.map(|object| Teardown::deserialize(&object).inspect_err(|_| tracing::error!("a Teardown cannot be read, and is passed over")).ok());
                match &change {
                    Change::Seen(Some(teardown)) if !teardown.phase().is_completed() => drive(&mut driven, teardown, context, &looks),
                    Change::Seen(Some(teardown)) | Change::Gone(Some(teardown)) => drop(driven.remove(teardown.name())),
                    _ => {}
                }
                chores.note_record(change);
                for phase in Phase::ALL {
                    METRICS.teardowns.get_or_create(&[("phase", format!("{phase:?}"))]).set(chores.count(phase).into());
                }
            }
            Some(change) = namespaces.next() => {
                // Kubernetes updates a Terminating namespace often, and only its end is news.
                if let Change::Gone(namespace) = &change {
                    driven.values().filter(|driver| driver.namespace == namespace.name).for_each(|driver| driver.nudge.send_replace(()));
                }
                chores.note_namespace(change);
            }
            Ok(()) = policies.changed() => driven.values().for_each(|driver| driver.nudge.send_replace(())),
            // A driver ends early only by a panic, or because its record was deleted while the watch was broken.
            _ = revive.tick() => driven.retain(|name, driver| {
                let is_open = chores.has_record(name);
                if is_open && driver.task.is_finished() {
                    driver.task = start(name, context, &looks, &driver.nudge);
                }
                is_open || !driver.task.is_finished()
            }),
        }
    }
}

fn drive(driven: &mut HashMap<String, Driven>, teardown: &Teardown, context: &Arc<Context>, looks: &Arc<Semaphore>) {
    let generation = teardown.metadata.generation;
    if let Some(driver) = driven.get_mut(teardown.name()).filter(|driver| !driver.task.is_finished()) {
        if std::mem::replace(&mut driver.generation, generation) != generation {
            driver.nudge.send_replace(());
        }
        return;
    }
    let nudge = watch::Sender::new(());
    let task = start(teardown.name(), context, looks, &nudge);
    driven.insert(
        teardown.name().to_owned(),
        Driven { namespace: teardown.spec.namespace.name.clone(), generation, nudge, task },
    );
}

fn start(
    name: &str,
    context: &Arc<Context>,
    looks: &Arc<Semaphore>,
    nudge: &watch::Sender<()>,
) -> AbortOnDropHandle<()> {
    AbortOnDropHandle::new(tokio::spawn(Driver::new(name, context.clone(), looks.clone(), nudge.subscribe()).run()))
}
