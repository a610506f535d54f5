//! Takes each open `ReleaseTeardown` to its end.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use futures::{FutureExt, StreamExt};
use parking_lot::Mutex;
use serde::Deserialize;

use super::client_check::Client;
use super::housekeeping::{count_phases, expire};
use super::{BACKOFF, Context, events};
use crate::api::teardown::Action;
use crate::api::{Item, Meta, Phase, Teardown};
use crate::drain::decide::uninstall::contents::is_namespace;
use crate::drain::decide::uninstall::helm::{self, Release, State};
use crate::drain::decide::uninstall::waiting::ClientCheck;
use crate::drain::decide::uninstall::{self, Contents};
use crate::drain::decide::{Policies, RemoveFinalizers, Step, TeardownMode, record};
use crate::drain::inventory::{policies_for, read_namespace};
use crate::drain::requester::Requester;
use crate::drain::stepper::Stepper;
use crate::drain::uninstall::{MemberLister, helm::manifest, helm::records};
use crate::inventory::{Event, Scope};
use crate::k8s::kinds::RELEASE_TEARDOWNS;
use crate::k8s::{Error, Result};
use crate::relations::manifest::Manifest;
use crate::runtime::WorkQueue;
use crate::runtime::metrics::METRICS;
use crate::util::duration;

const WORKERS: usize = 8;

/// How many objects go between two checks that Helm still asks, and so about the most that go after Ctrl-C or a Cancel.
const BATCH: usize = 32;

/// Helm may never come back for the rest.
const LONGEST_IDLE_PAUSE: Duration = Duration::from_mins(1);

/// The DELETE of a Namespace is held while that is drained, and need not be waited for.
const NAMESPACE_DELETE_LIMIT: Duration = Duration::from_secs(5);

#[derive(Default)]
struct Reconciler {
    stepper: Stepper,
    client: Client,
    manifest: Option<Manifest>,
    /// By UID, all that has been seen to go with a member.
    seen: HashSet<String>,
}

#[derive(Default)]
struct Known {
    phase: Phase,
    /// What calls for a reconcile when it changes: the spec, and the answer that ends a pause.
    trigger: (Option<i64>, Option<ClientCheck>),
    reconciler: Arc<tokio::sync::Mutex<Reconciler>>,
}

/// It ends at once if uninstalls are off.
pub async fn run(context: &Context) {
    if context.uninstalls == TeardownMode::Off {
        return;
    }
    let (queue, known) = (WorkQueue::<String>::new(BACKOFF), Mutex::new(HashMap::<String, Known>::new()));
    let watch = async {
        let mut events = context.cluster.watch_objects(&RELEASE_TEARDOWNS, &Scope::all());
        while let Some(event) = events.next().await {
            let mut known = known.lock();
            match event.map(|object| Teardown::deserialize(&object).ok()) {
                Event::Init => known.clear(),
                Event::Apply(Some(teardown)) => {
                    let entry = known.entry(teardown.name().to_owned()).or_default();
                    entry.phase = teardown.phase();
                    let answer = ClientCheck::of(&teardown).filter(|check| matches!(check, ClientCheck::Answered(_)));
                    let trigger = (teardown.metadata.generation, answer.or(entry.trigger.1));
                    if std::mem::replace(&mut entry.trigger, trigger) != trigger {
                        queue.enqueue(teardown.name().to_owned());
                    }
                }
                Event::Delete(Some(teardown)) => drop(known.remove(teardown.name())),
                _ => {}
            }
            count_phases(&METRICS.release_teardowns, &known.values().map(|entry| entry.phase).collect::<Vec<_>>());
        }
    };
    let reconcile = async |name: &String| {
        let Some(reconciler) = known.lock().get(name).map(|entry| entry.reconciler.clone()) else { return Ok(None) };
        let result = Box::pin(reconciler.lock().await.reconcile(context, name)).await;
        result.inspect_err(|error| {
            if !error.is_stale_write() {
                tracing::warn!(%error, teardown = name, "a step of an uninstall failed, and is tried again");
            }
        })
    };
    tokio::join!(watch, queue.run(WORKERS, reconcile));
}

impl Reconciler {
    async fn reconcile(&mut self, context: &Context, name: &str) -> Result<Option<Duration>> {
        let cluster = &context.cluster;
        let Some(teardown) = cluster.get::<Teardown>(RELEASE_TEARDOWNS.named(name)).await? else { return Ok(None) };
        let Some(release) = teardown.spec.release.as_ref().filter(|_| !teardown.is_closed()) else {
            *self = Self::default();
            return expire(cluster, teardown).await;
        };
        let namespace = read_namespace(cluster, &teardown.spec.namespace.name).await?;
        let policies = match &namespace {
            Some(namespace) => policies_for(cluster, &namespace.meta).await?,
            None => Policies::default(),
        };
        let state = async || {
            let all = records(cluster, &Release::new(&teardown.spec.namespace.name, &release.name)).await?;
            let state = helm::state(&release.uid, &all.iter().map(|record| &record.meta).collect::<Vec<_>>());
            Ok::<_, Error>((state, all.into_iter().find(|record| record.meta.uid == release.uid)))
        };
        let (mut current, helm_record) = state().await?;
        let is_draining = current == State::Uninstalling && !teardown.is_released() && !teardown.is_cancelled();
        let mut contents = None;
        if is_draining || teardown.status.as_ref().is_some_and(record::has_intents) {
            if let Some(helm_record) = &helm_record {
                contents = Some(self.list(context, &teardown, helm_record, &policies).await?);
            }
            // Again after listing, so that nothing that a rollback has made is deleted.
            current = state().await?.0;
        }

        // The deletion of its namespace takes all that the drain would protect.
        let mut view = teardown.clone();
        if namespace.as_ref().is_none_or(|namespace| namespace.meta.is_deleting()) {
            view.spec.action.get_or_insert(Action::HandOver);
        }
        let inventory = contents.as_ref().map(|contents| &contents.inventory);
        let contents = contents.as_ref();
        let mut step = self
            .stepper
            .decide(cluster, &view, &policies, inventory, |it| uninstall::step(&it, contents, current))
            .await;
        let mut version = teardown.version().to_owned();
        if step.delete.is_empty() {
            self.client.forget();
        } else {
            let (is_asking, latest) = self.client.is_asking(context, &teardown).await?;
            if latest.status != teardown.status {
                return Ok(Some(Duration::ZERO));
            }
            latest.version().clone_into(&mut version);
            if !is_asking {
                step = self
                    .stepper
                    .decide(cluster, &view, &policies, inventory, |it| {
                        uninstall::step(&it, contents, State::Unattended)
                    })
                    .await;
            }
        }
        // Written even if unchanged: its version check stops a step that a Cancel has overtaken.
        if teardown.status.as_ref() != Some(&step.status) || step.is_irreversible(&teardown) {
            cluster.set_status(RELEASE_TEARDOWNS.named(name), &version, &step.status).await?;
            events::record_events(cluster, &teardown, &step, namespace.as_ref()).await;
        }
        if let Some(contents) = contents {
            self.execute(context, &teardown, &step, contents).await?;
        }
        let idle = step
            .status
            .released_at
            .or(step.status.paused_at)
            .or(teardown.is_cancelled().then_some(teardown.spec.requested_at));
        let idle = idle.map(|since| (duration::between(since, jiff::Timestamp::now()) / 4).min(LONGEST_IDLE_PAUSE));
        Ok(Some(self.stepper.pause().max(idle.unwrap_or_default())))
    }

    async fn list(
        &mut self,
        context: &Context,
        teardown: &Teardown,
        record: &Item,
        policies: &Policies,
    ) -> Result<Contents> {
        let crate::drain::Reader { cluster, discovery, own_namespace, uninstalls, .. } = &context.reader;
        let manifest = match &mut self.manifest {
            Some(known) => known,
            empty => empty.insert(manifest(cluster, record).await?),
        };
        let (record, propagation): (Option<&Meta>, _) = (Some(&record.meta), teardown.spec.propagation_policy);
        MemberLister {
            cluster,
            discovery,
            policies,
            manifest,
            record,
            only: None,
            propagation,
            mode: *uninstalls,
            own_namespace,
        }
        .list_again(&mut self.seen)
        .await
    }

    async fn execute(
        &mut self,
        context: &Context,
        teardown: &Teardown,
        step: &Step<'_>,
        contents: &Contents,
    ) -> Result<()> {
        let cluster = &context.cluster;
        let removals = step.removal.iter().map(|RemoveFinalizers { item, finalizers }| {
            async move { (*item, cluster.remove_finalizers(&item.resource, &item.meta, finalizers).await) }.boxed()
        });
        self.stepper.write_all(removals.collect(), "removing its finalizer failed").await;
        let Some(user) = teardown.spec.requester.as_ref().filter(|_| !step.delete.is_empty()) else { return Ok(()) };
        let of_members =
            Requester::new(cluster, user, teardown.spec.propagation_policy, context.may_impersonate).await?;
        // The deletion of a CRD does not pass its propagation policy on.
        let of_instances = of_members.with_propagation(None);
        for (number, batch) in step.delete.chunks(BATCH).enumerate() {
            if number > 0 && !self.client.is_asking(context, teardown).await?.0 {
                break;
            }
            let deletes = batch.iter().map(|item| {
                let requester = if contents.is_member(item) { &of_members } else { &of_instances };
                async move { (*item, delete(requester, item).await) }.boxed()
            });
            self.stepper.write_all(deletes.collect(), "deleting it failed").await;
        }
        Ok(())
    }
}

async fn delete(requester: &Requester<'_>, item: &Item) -> Result<()> {
    if !is_namespace(item) {
        return requester.delete(item).await;
    }
    match tokio::time::timeout(NAMESPACE_DELETE_LIMIT, requester.delete(item)).await {
        Ok(Err(error)) if error.code() != Some(429) => Err(error),
        _ => Ok(()),
    }
}
