//! Takes one drain to its end, whatever its subject, in the server or in a command.
//!
//! ```text
//! read the subject ─→ decide ─→ store the status ─→ write ─→ wait for a change, or for a time
//! ```
//!
//! While it waits it sends no request: it only decides again on what it last read, since the time may call for a step.

mod client_check;
mod events;
mod gather;
mod server;
mod writes;

use std::collections::HashSet;
use std::time::{Duration, Instant};

pub use self::server::Server;
use super::Reader;
use super::decide::step::record::MAX_DELETING;
use super::decide::{Finding, Step};
use super::subject::{Depth, Known, Snapshot, Subject};
use crate::api::{Item, Teardown};
use crate::inventory::{Interest, Subscription};
use crate::k8s::Result;
use crate::util::count;
use crate::util::duration::backoff;

// Intervals are a quarter of the time since the status last changed, within these bounds.
/// Between two reads, so that an operator that keeps writing an awaited object cannot make the drain keep listing.
const PAUSE: (Duration, Duration) = (Duration::from_millis(20), Duration::from_secs(3));
/// Between two reads for each awaited object, unless `sentinel` has changed. Or many would cost the square of their number.
const PAUSE_FOR_EACH: Duration = Duration::from_millis(10);
/// Between two lists of every kind, which find what has been created in the kinds that are not watched.
const RESYNC: (Duration, Duration) = (Duration::from_secs(30), Duration::from_mins(5));
/// How soon a kind that could not be listed is tried again.
const RELIST: Duration = Duration::from_secs(5);
/// After a step that failed, at first and at most.
pub const RETRY: (Duration, Duration) = (Duration::from_millis(100), Duration::from_secs(10));

pub struct Driver {
    reader: Reader,
    subject: Subject,
    /// A command keeps it only here.
    record: Teardown,
    /// Somebody else has closed or deleted the record.
    is_gone: bool,
    /// None in a command.
    server: Option<Server>,
    changes: Subscription,
    /// One of the objects that are being deleted. Their stage cannot end before it goes.
    sentinel: Subscription,
    /// How many those are.
    deleting: u32,
    known: Known,
    gathered: gather::Gathered,
    /// The UIDs of the objects whose last failed write was a DELETE.
    undeleted: HashSet<String>,
    /// None calls for a step at once.
    last: Option<Snapshot>,
    /// How deep that step must read.
    depth: Depth,
    read_at: Instant,
    changed_at: Instant,
    /// How many steps in a row have failed, and when to try again. A change does not bring that forward.
    failed: Option<(u32, Instant)>,
}

/// What a command shows of a step.
#[derive(Default)]
pub struct Progress {
    pub findings: Vec<Finding>,
    /// What the step deleted because the drain had stalled.
    pub widened: Vec<String>,
    /// The members that are Namespaces, and whose turn it is. Each needs a drain of its own.
    pub namespaces: Vec<Item>,
}

impl Driver {
    pub fn new(reader: Reader, subject: Subject, record: Teardown, server: Option<Server>) -> Self {
        let subscribe = || server.as_ref().map_or_else(|| reader.changes.of([]), Server::subscribe);
        Self {
            changes: subscribe(),
            sentinel: subscribe(),
            deleting: 0,
            reader,
            subject,
            record,
            is_gone: false,
            server,
            known: Known::default(),
            gathered: gather::Gathered::default(),
            undeleted: HashSet::new(),
            last: None,
            depth: Depth::Every,
            read_at: Instant::now(),
            changed_at: Instant::now(),
            failed: None,
        }
    }

    pub fn record(&self) -> &Teardown {
        &self.record
    }

    pub fn has_ended(&self) -> bool {
        self.is_gone || self.record.is_closed()
    }

    pub fn last(&self) -> Option<&Snapshot> {
        self.last.as_ref()
    }

    /// The longest wait before the next call of `step`. A change ends it sooner.
    pub fn pause(&self) -> Duration {
        match &self.last {
            None => self.failed.map_or(Duration::ZERO, |(_, retry_at)| retry_at - Instant::now()),
            Some(_) if self.changes.has_changed() => {
                let for_all = if self.sentinel.has_changed() { Duration::ZERO } else { PAUSE_FOR_EACH * self.deleting };
                self.interval(PAUSE).max(for_all).saturating_sub(self.read_at.elapsed())
            }
            Some(_) => self.interval(PAUSE),
        }
    }

    /// For a command. The server has its work queue.
    pub async fn wait(&self) {
        let (had_changed, was_woken) = (self.changes.has_changed(), self.sentinel.has_changed());
        tokio::select! {
            () = tokio::time::sleep(self.pause()) => {}
            () = self.changes.pending(), if !had_changed => {}
            () = self.sentinel.pending(), if !was_woken => {}
        }
    }

    /// Takes a step, if one is due.
    pub async fn step(&mut self) -> Result<Option<Progress>> {
        if self.server.as_mut().is_some_and(Server::take_interrupt) {
            // A person has edited the record, and expects to see something happen.
            self.known.failures.retry_all();
            (self.last, self.failed, self.changed_at) = (None, None, Instant::now());
        } else if self.failed.is_some() && !self.pause().is_zero() {
            return Ok(None);
        }
        let result = self.try_step().await;
        let failures = self.failed.map_or(1, |(count, _)| count + 1);
        self.failed = result.is_err().then(|| (failures, Instant::now() + backoff(failures, RETRY.0, RETRY.1)));
        result
    }

    async fn try_step(&mut self) -> Result<Option<Progress>> {
        let Some(depth) = self.due() else { return Ok(None) };
        let Some(snapshot) = self.read(depth).await? else { return Ok(None) };

        let mut step = self.decide(&snapshot, depth).await;
        self.depth = self.depth_for(&snapshot, &step);
        if snapshot.depth < self.depth || !self.confirm(&snapshot, &mut step).await? {
            return Ok(None);
        }
        self.depth = Depth::Every;

        let edits = self.revocations(&snapshot, &mut step).await;
        self.store(&snapshot, &step).await?;
        self.follow(&snapshot, &step);
        let namespaces = self.write(&snapshot, &step, &edits).await?;

        let widened = step.widened().map(ToString::to_string).collect();
        // If the step has left something to delete, or its stage has ended already, the next one needs every kind anyway.
        let is_due = step.delete.len() == MAX_DELETING
            || (!step.delete.is_empty() && self.is_interrupted())
            || (snapshot.contents().is_none() && self.go_promptly(&step.delete).await);
        let progress = Progress { findings: step.findings, widened, namespaces };
        self.last = Some(snapshot).filter(|_| !is_due);
        Ok(Some(progress))
    }

    fn follow(&mut self, snapshot: &Snapshot, step: &Step<'_>) {
        self.changes.follow(snapshot.interests(&self.record));
        let earlier = snapshot.awaited(&self.record).filter(|item| item.meta.is_deleting());
        let deleting: Vec<&Item> = earlier.chain(step.delete.iter().copied()).collect();
        // UIDs are random, so in whatever order the objects go, half of them are likely to go before this one.
        let sentinel = deleting.iter().copied().max_by_key(|item| &item.meta.uid);
        // Finalizers are removed in batches, and the next one must not wait for an object of a later one.
        let sentinel = step.removal.last().map(|removal| removal.item).or(sentinel);
        self.sentinel.follow(sentinel.map(|it| Interest::new(&it.resource, &it.meta.namespace, &it.meta.name)));
        self.deleting = count(deleting.len());
    }

    fn interval(&self, (shortest, longest): (Duration, Duration)) -> Duration {
        (self.changed_at.elapsed() / 4).clamp(shortest, longest)
    }

    /// How deep to read now. None if there is nothing to do but wait.
    fn due(&mut self) -> Option<Depth> {
        self.known.operators = None;
        let Some(last) = &self.last else { return Some(self.depth) };
        let lasts = if last.unlisted().is_empty() { self.interval(RESYNC) } else { RELIST };
        if last.listed_at.elapsed() > lasts || last.lacks_inventory(&self.record) {
            return Some(Depth::Every);
        } else if self.changes.has_changed() {
            return self.pause().is_zero().then_some(Depth::Awaited);
        }
        let step = last.step(&self.record, &self.known);
        let has_work = self.record.status.as_ref() != Some(&step.status) || step.latch || self.needs_evidence(&step);
        Some(self.depth_for(last, &step)).filter(|depth| has_work || *depth > Depth::Awaited)
    }

    /// What the step must rest on.
    fn depth_for(&self, snapshot: &Snapshot, step: &Step<'_>) -> Depth {
        if self.needs_operators(step) {
            Depth::Thorough
        } else if step.is_irreversible(&self.record) || self.must_revoke(snapshot, step) {
            Depth::Every
        } else {
            Depth::Awaited
        }
    }

    /// None if the record has been closed or deleted.
    async fn read(&mut self, depth: Depth) -> Result<Option<Snapshot>> {
        let last = self.last.take();
        self.changes.mark_seen();
        self.sentinel.mark_seen();
        if let Some(server) = &mut self.server {
            if server.take_policy_change() {
                self.known.failures.retry_all();
            }
            let live = server.read(&self.record).await?;
            self.is_gone = live.is_none();
            let Some(record) = live else { return Ok(None) };
            self.record = record;
        }
        // A stalled drain keeps its next step up to date.
        let depth = if depth == Depth::Every && self.record.is_stalled() { Depth::Thorough } else { depth };
        let mut snapshot = self.subject.read(&self.reader, &self.record, depth, last).await?;
        self.read_at = Instant::now();
        if self.reader.is_command {
            // Kubernetes deletes what the caller may not list, so waiting to see it would never end.
            snapshot.take_hidden();
        }
        if let Some(inventory) = snapshot.inventory_mut() {
            self.note_lists(inventory).await;
        }
        Ok(Some(snapshot))
    }

    /// Must come before the writes, so that a crash loses nothing.
    async fn store(&mut self, snapshot: &Snapshot, step: &Step<'_>) -> Result<()> {
        let has_changed = self.record.status.as_ref() != Some(&step.status);
        // Written even if unchanged: its version check stops a step that a Cancel has overtaken.
        if self.server.is_some() && (has_changed || step.is_irreversible(&self.record)) {
            let (cluster, record) = (&self.reader.cluster, &self.record);
            cluster.set_status(record.resource().named(record.name()), record.version(), &step.status).await?;
            events::publish(cluster, record, step, snapshot.namespace.as_ref()).await;
        }
        if has_changed || step.latch {
            (self.record.status, self.changed_at) = (Some(step.status.clone()), Instant::now());
        }
        Ok(())
    }
}
