//! Around the drains: records for stuck namespaces, stale latches, and the expiry of clean records.

use std::collections::HashMap;
use std::sync::Arc;

use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::Value;

use crate::api::keys;
use crate::api::meta::{Head, Meta};
use crate::api::teardown::{Phase, Teardown};
use crate::cluster::Result;
use crate::cluster::kinds::{NAMESPACES, TEARDOWNS};
use crate::cluster::watch::{Change, Mirror};
use crate::cluster::write::Deletion;
use crate::controller::Context;
use crate::decide::teardown::drain::expires_at;
use crate::decide::teardown::policy::Policies;
use crate::decide::teardown::reach::Treatment;
use crate::decide::teardown::refusals::Refusals;
use crate::decide::{count, duration};

pub struct Chores {
    context: Arc<Context>,
    policies: Mirror,
    seen: Mutex<Seen>,
}

/// Only says which chores to try. Each is then confirmed by a live read.
#[derive(Default)]
struct Seen {
    /// By name: the phase, and when the record expires.
    records: HashMap<String, (Phase, Option<Timestamp>)>,
    has_records: bool,
    /// Those that are Terminating or latched.
    namespaces: HashMap<String, Meta>,
    failures: Refusals,
}

enum Chore {
    Expire,
    Tend,
}

impl Chores {
    pub fn new(context: Arc<Context>, policies: Mirror) -> Self {
        Self { context, policies, seen: Mutex::default() }
    }

    pub fn note_record(&self, change: Change<Option<Teardown>>) {
        let mut seen = self.seen.lock();
        match change {
            Change::Listing => (seen.records, seen.has_records) = (HashMap::new(), false),
            Change::Listed => seen.has_records = true,
            Change::Seen(Some(teardown)) => {
                _ = seen.records.insert(
                    teardown.name().to_owned(),
                    (teardown.phase(), teardown.status.as_ref().and_then(expires_at)),
                );
            }
            Change::Gone(Some(teardown)) => _ = seen.records.remove(teardown.name()),
            Change::Seen(None) | Change::Gone(None) => {}
        }
    }

    pub fn note_namespace(&self, change: Change<Meta>) {
        let namespaces = &mut self.seen.lock().namespaces;
        match change {
            Change::Listing => namespaces.clear(),
            Change::Seen(namespace) if namespace.is_deleting() || namespace.labels.contains_key(keys::DRAINING) => {
                drop(namespaces.insert(namespace.name.clone(), namespace));
            }
            Change::Seen(namespace) | Change::Gone(namespace) => drop(namespaces.remove(&namespace.name)),
            Change::Listed => {}
        }
    }

    pub fn has_record(&self, name: &str) -> bool {
        self.seen.lock().records.contains_key(name)
    }

    pub fn count(&self, phase: Phase) -> u32 {
        count(self.seen.lock().records.values().filter(|(known, _)| *known == phase).count())
    }

    pub async fn run(&self) {
        let now = Timestamp::now();
        for (name, chore) in self.due(now) {
            let result = match chore {
                Chore::Expire => self.expire(&name, now).await,
                Chore::Tend => self.tend(&name, now).await,
            };
            match result {
                Err(error) if !error.is_outdated() => {
                    tracing::warn!(%error, name, "cannot look after a namespace or its record");
                    self.seen.lock().failures.note(&name, "", false, now);
                }
                _ => self.seen.lock().failures.clear(&name),
            }
        }
    }

    fn due(&self, now: Timestamp) -> Vec<(String, Chore)> {
        let seen = self.seen.lock();
        let expired = seen.records.iter().filter(|(_, (_, expiry))| expiry.is_some_and(|expiry| expiry <= now));
        let unrecorded = seen
            .namespaces
            .values()
            .filter(|namespace| seen.has_records && !seen.records.contains_key(&Teardown::name_for(namespace)));
        let untended = unrecorded.filter(|namespace| !namespace.is_deleting() || self.is_stuck(namespace, now));
        let all = expired
            .map(|(name, _)| (name.clone(), Chore::Expire))
            .chain(untended.map(|namespace| (namespace.name.clone(), Chore::Tend)));
        all.filter(|(name, _)| seen.failures.may_try(name, now)).collect()
    }

    fn is_stuck(&self, namespace: &Meta, now: Timestamp) -> bool {
        let policies: Vec<Value> = self.policies.borrow().iter().flat_map(|all| all.values().cloned()).collect();
        let patience = Policies::select(&policies, &namespace.labels).blocked_after();
        self.context.reach.treatment(namespace, &self.context.own_namespace) == Treatment::Drain
            && namespace.deletion_timestamp.is_some_and(|since| duration::between(since, now) >= patience)
    }

    /// A namespace with no record: one that is stuck gets one, and a label that means nothing is taken off.
    async fn tend(&self, name: &str, now: Timestamp) -> Result<()> {
        let cluster = &self.context.cluster;
        let Some(namespace) = cluster.meta(NAMESPACES.named(name)).await? else { return Ok(()) };
        if cluster.teardown_of(&namespace).await?.is_some() {
            return Ok(());
        }
        match namespace.deletion_timestamp {
            Some(since) if self.is_stuck(&namespace, now) => {
                tracing::info!(namespace = name, "a namespace that went Terminating without Orderly is stuck");
                cluster.create::<Head>(&TEARDOWNS, "", &Teardown::of(&namespace, None, since)).await.map(drop)
            }
            None if namespace.labels.contains_key(keys::DRAINING) => cluster.set_latch(&namespace, false).await,
            _ => Ok(()),
        }
    }

    async fn expire(&self, name: &str, now: Timestamp) -> Result<()> {
        let cluster = &self.context.cluster;
        let record = cluster.get::<Teardown>(TEARDOWNS.named(name)).await?;
        let Some(record) =
            record.filter(|record| record.status.as_ref().and_then(expires_at).is_some_and(|expiry| expiry <= now))
        else {
            return Ok(());
        };
        let meta = Meta::from(record.metadata);
        cluster.delete(Deletion::of(&TEARDOWNS, &meta).if_version(Some(&meta.resource_version))).await
    }
}
