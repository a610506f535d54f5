//! The controller that takes each open Teardown to its end.

mod client_check;
mod events;
mod execute;
mod housekeeping;
mod inventory_cache;
mod policy_versions;
mod reconcile;
mod release;
mod status;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use parking_lot::Mutex;
use serde::Deserialize;
use tokio::sync::{Semaphore, watch};
use tokio_util::sync::{CancellationToken, DropGuard};

use self::housekeeping::Housekeeping;
use self::policy_versions::PolicyVersions;
use self::reconcile::Reconciler;
use super::Context;
use super::decide::TeardownMode;
use crate::api::{Labels, Teardown};
use crate::inventory::{Event, Scope, Store};
use crate::k8s::kinds::{NAMESPACES, POLICIES, TEARDOWNS};
use crate::runtime::{Backoff, WorkQueue};

/// How many drains may list every kind at once. Hundreds of drains must leave the API server to others too.
const MAX_FULL_LISTS: usize = 2;
const BACKOFF: Backoff = Backoff(Duration::from_millis(100), Duration::from_secs(10));

struct OpenTeardown {
    namespace: String,
    generation: Option<i64>,
    reconciler: Arc<tokio::sync::Mutex<Reconciler>>,
    /// Tells a running reconcile that something other than its own work has changed.
    interrupt: watch::Sender<()>,
    /// Dropping this stops a running reconcile.
    removal: DropGuard,
}

struct Controller {
    context: Arc<Context>,
    /// Keyed by the Teardown's name.
    queue: WorkQueue<String>,
    open: Mutex<HashMap<String, OpenTeardown>>,
    full_lists: Arc<Semaphore>,
}

pub async fn run(context: Context) {
    let policies = context.cluster.reflect(&POLICIES, &Scope::all());
    let others = async {
        tokio::join!(status::run(&context.cluster, &policies), release::run(&context));
    };
    if context.mode == TeardownMode::Off {
        return others.await;
    }
    let housekeeping = Housekeeping::new(&context, policies.clone());
    let full_lists = Arc::new(Semaphore::new(MAX_FULL_LISTS));
    let (queue, open) = (WorkQueue::new(BACKOFF), Mutex::default());
    let controller = Controller { context: Arc::new(context.clone()), queue, open, full_lists };
    let reconcile = async |name: &String| {
        let found =
            controller.open.lock().get(name).map(|open| (open.reconciler.clone(), open.removal.token().clone()));
        let Some((reconciler, removal)) = found else { return Ok(None) };
        removal.run_until_cancelled(reconciler.lock().await.reconcile()).await.unwrap_or(Ok(None))
    };
    let watching = controller.watch(&housekeeping, policies.clone());
    tokio::join!(others, watching, controller.queue.run(usize::MAX, reconcile), housekeeping.run());
}

impl Controller {
    async fn watch(&self, housekeeping: &Housekeeping<'_>, mut policies: Store) {
        let mut teardowns = self.context.cluster.watch_objects(&TEARDOWNS, &Scope::all());
        let mut namespaces = self.context.cluster.watch_metas(&NAMESPACES, &Scope::all());
        let mut known = PolicyVersions::default();
        loop {
            tokio::select! {
                Some(event) = teardowns.next() => {
                    let event = event.map(|object| Teardown::deserialize(&object).inspect_err(|_| tracing::error!("a Teardown cannot be read, and is passed over")).ok());
                    match &event {
                        Event::Apply(Some(teardown)) if !teardown.phase().is_completed() => self.on_apply(teardown),
                        Event::Apply(Some(teardown)) | Event::Delete(Some(teardown)) => {
                            let open = self.open.lock().remove(teardown.name());
                            // The reconcile that completed it may still have to log that.
                            if let Some(open) = open.filter(|_| teardown.phase().is_completed()) {
                                open.removal.disarm();
                            }
                            self.queue.remove(&teardown.name().to_owned());
                        }
                        // Some may have been deleted while the watch was broken.
                        Event::InitDone => self.open.lock().retain(|name, _| housekeeping.has_record(name)),
                        _ => {}
                    }
                    housekeeping.on_teardown(event);
                }
                Some(event) = namespaces.next() => {
                    // Kubernetes updates a Terminating namespace often, and only its removal matters here.
                    if let Event::Delete(namespace) = &event {
                        self.interrupt(|open| open.namespace == namespace.name);
                    }
                    housekeeping.on_namespace(event);
                }
                Ok(()) = policies.changed() => {
                    // An interrupted drain lists every kind, so those that the change cannot affect are left alone.
                    let changed = known.update(policies.borrow().iter().flat_map(|all| all.values()));
                    let is_selected = |labels: Labels| changed.iter().any(|selector| selector.matches(&labels));
                    self.interrupt(|open| housekeeping.labels_of(&open.namespace).is_none_or(is_selected));
                    housekeeping.enqueue_namespaces();
                }
            }
        }
    }

    /// Queues a Teardown that is new, or whose spec has changed.
    fn on_apply(&self, teardown: &Teardown) {
        let (name, mut open) = (teardown.name().to_owned(), self.open.lock());
        let entry = open.entry(name.clone()).or_insert_with(|| {
            let (interrupt, interrupts) = watch::channel(());
            let reconciler = Reconciler::new(&name, self.context.clone(), self.full_lists.clone(), interrupts);
            let (namespace, removal) = (teardown.spec.namespace.name.clone(), CancellationToken::new().drop_guard());
            OpenTeardown { namespace, generation: None, reconciler: Arc::new(reconciler.into()), interrupt, removal }
        });
        if entry.generation != teardown.metadata.generation {
            entry.generation = teardown.metadata.generation;
            entry.interrupt.send_replace(());
            self.queue.enqueue(name);
        }
    }

    fn interrupt(&self, is_affected: impl Fn(&OpenTeardown) -> bool) {
        for (name, open) in self.open.lock().iter().filter(|(_, open)| is_affected(open)) {
            open.interrupt.send_replace(());
            self.queue.enqueue(name.clone());
        }
    }
}
