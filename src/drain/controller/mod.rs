//! Runs a driver for each open Teardown and `ReleaseTeardown`, and deletes the closed ones when they expire.

mod policy_status;
mod stuck;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use jiff::Timestamp;
use parking_lot::Mutex;
use prometheus_client::metrics::{family::Family, gauge::Gauge};
use serde::Deserialize;
use tokio::sync::{Semaphore, watch};
use tokio_util::sync::{CancellationToken, DropGuard};

use self::stuck::StuckNamespaces;
use super::decide::TeardownMode;
use super::decide::step::expires_at;
use super::driver::{Driver, RETRY, Server};
use super::subject::Subject;
use super::{Context, Reader};
use crate::api::{Meta, Phase, Resource, Teardown};
use crate::inventory::{Event, Scope, Store};
use crate::k8s::kinds::{POLICIES, RELEASE_TEARDOWNS, TEARDOWNS};
use crate::k8s::{Deletion, Result};
use crate::runtime::metrics::METRICS;
use crate::runtime::queue::{Backoff, WorkQueue};
use crate::util::{count, duration};

/// How many drains may list all their members at once. Hundreds of them must leave the API server to others too.
const MAX_NAMESPACES_LISTED: usize = 2;
const MAX_RELEASES_LISTED: usize = 8;

type Gauges = Family<[(&'static str, String); 1], Gauge>;

/// For one of the two kinds.
struct Controller {
    context: Arc<Context>,
    resource: &'static Resource,
    /// This and the maps are keyed by the record's name.
    queue: Arc<WorkQueue<String>>,
    phases: Mutex<HashMap<String, Phase>>,
    open: Mutex<HashMap<String, Open>>,
    policies: Store,
    reader: Reader,
}

struct Open {
    uid: Option<String>,
    generation: Option<i64>,
    driver: Arc<tokio::sync::Mutex<Driver>>,
    interrupt: watch::Sender<()>,
    /// Dropping this stops a running step.
    removal: DropGuard,
}

pub async fn run(context: Context) {
    let (policies, context) = (context.cluster.reflect(&POLICIES, &Scope::all()), Arc::new(context));
    let namespaces = async {
        if context.mode != TeardownMode::Off {
            let controller = Controller::new(&context, &policies, &TEARDOWNS, MAX_NAMESPACES_LISTED);
            let has_record = |name: &str| controller.phases.lock().contains_key(name);
            let stuck = StuckNamespaces::new(&context, policies.clone(), &has_record);
            tokio::join!(controller.run(&METRICS.teardowns, || stuck.enqueue_all()), stuck.run());
        }
    };
    let releases = async {
        if context.uninstalls != TeardownMode::Off {
            let controller = Controller::new(&context, &policies, &RELEASE_TEARDOWNS, MAX_RELEASES_LISTED);
            controller.run(&METRICS.release_teardowns, || {}).await;
        }
    };
    tokio::join!(policy_status::run(&context.cluster, &policies), namespaces, releases);
}

impl Controller {
    fn new(context: &Arc<Context>, policies: &Store, resource: &'static Resource, turns: usize) -> Self {
        let reader = Reader { turns: Some(Arc::new(Semaphore::new(turns))), ..context.reader.clone() };
        let (queue, (phases, open)) = (Arc::new(WorkQueue::new(Backoff(RETRY.0, RETRY.1))), Default::default());
        Self { context: context.clone(), resource, queue, phases, open, policies: policies.clone(), reader }
    }

    /// `on_removal` is called whenever a record may have gone.
    async fn run(&self, gauges: &Gauges, on_removal: impl Fn()) {
        let watching = self.context.cluster.watch_objects(self.resource, &Scope::all()).for_each(async |event| {
            let unreadable =
                |_: &_| tracing::error!("a {} cannot be read, and is passed over", self.resource.kind.kind);
            match event.map(|object| Teardown::deserialize(&object).inspect_err(unreadable).ok()) {
                Event::Init => self.phases.lock().clear(),
                Event::Apply(Some(record)) => self.on_apply(record),
                Event::Delete(Some(record)) => {
                    self.phases.lock().remove(record.name());
                    self.open.lock().remove(record.name());
                    self.queue.remove(&record.name().to_owned());
                    on_removal();
                }
                // Some may have been deleted while the watch was broken.
                Event::InitDone => {
                    self.open.lock().retain(|name, _| self.phases.lock().contains_key(name));
                    on_removal();
                }
                Event::Apply(None) | Event::Delete(None) => {}
            }
            for phase in Phase::ALL {
                let number = count(self.phases.lock().values().filter(|known| **known == phase).count());
                gauges.get_or_create(&[("phase", format!("{phase:?}"))]).set(number.into());
            }
        });
        let reconcile = async |name: &String| self.reconcile(name).await;
        tokio::join!(
            watching,
            self.queue.run(usize::MAX, "a step of a teardown failed, and is tried again", reconcile)
        );
    }

    /// Queues a record that is new, has just been closed, or whose spec has changed.
    fn on_apply(&self, record: Teardown) {
        let (name, mut open) = (record.name().to_owned(), self.open.lock());
        self.phases.lock().insert(name.clone(), record.phase());
        if record.is_closed() {
            match open.remove(&name) {
                // The step that closed it may still have to log that.
                Some(closed) => {
                    closed.removal.disarm();
                    self.queue.enqueue(name);
                }
                None => self.queue.enqueue_after(&name, time_to_expiry(&record)),
            }
        } else if let Some(known) = open.get_mut(&name).filter(|known| known.uid == record.metadata.uid) {
            if std::mem::replace(&mut known.generation, record.metadata.generation) != record.metadata.generation {
                known.interrupt.send_replace(());
                self.queue.enqueue(name);
            }
        } else {
            open.insert(name.clone(), self.open(record));
            self.queue.enqueue(name);
        }
    }

    fn open(&self, record: Teardown) -> Open {
        let ((interrupt, interrupts), queue, name) = (watch::channel(()), self.queue.clone(), record.name().to_owned());
        let server =
            Server::new(self.context.clone(), move || queue.enqueue(name.clone()), interrupts, self.policies.clone());
        let (uid, generation) = (record.metadata.uid.clone(), record.metadata.generation);
        let driver = Driver::new(self.reader.clone(), Subject::of(&record), record, Some(server));
        Open {
            uid,
            generation,
            driver: Arc::new(driver.into()),
            interrupt,
            removal: CancellationToken::new().drop_guard(),
        }
    }

    async fn reconcile(&self, name: &str) -> Result<Option<Duration>> {
        let open = self.open.lock().get(name).map(|open| (open.driver.clone(), open.removal.token().clone()));
        let Some((driver, removal)) = open else { return self.expire(name).await };
        let mut driver = driver.lock().await;
        let stepped = removal.run_until_cancelled(Box::pin(driver.step())).await.transpose()?;
        Ok(stepped.filter(|_| !driver.has_ended()).map(|_| driver.pause()))
    }

    /// Deletes a record that has expired, or gives the time until it does.
    async fn expire(&self, name: &str) -> Result<Option<Duration>> {
        let cluster = &self.context.cluster;
        let Some(record) = cluster.get::<Teardown>(self.resource.named(name)).await? else { return Ok(None) };
        let (left, meta) = (time_to_expiry(&record), Meta::from(record.metadata));
        if left == Some(Duration::ZERO) {
            cluster.delete(Deletion::of(self.resource, &meta, None).if_version(Some(&meta.resource_version))).await?;
        }
        Ok(left.filter(|left| !left.is_zero()))
    }
}

fn time_to_expiry(record: &Teardown) -> Option<Duration> {
    Some(duration::between(Timestamp::now(), expires_at(record.status.as_ref()?)?))
}
