//! Elects the replica that runs the controllers. Every write to the Lease carries its resource version.

use std::time::{Duration, Instant};

use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use tokio_util::sync::CancellationToken;

use super::metrics::METRICS;
use crate::api::keys;
use crate::k8s::client::WriteDeadline;
use crate::k8s::kinds::LEASES;
use crate::k8s::{Cluster, Result};
use crate::util::duration;

const LONGEST_RETRY: Duration = Duration::from_secs(2);

pub struct Elector<'a> {
    cluster: &'a Cluster,
    namespace: &'a str,
    identity: String,
    duration: Duration,
    /// The Lease as last written by this replica, which saves a read for each renewal.
    held: Option<Lease>,
    /// Another holder's Lease, and when this replica first saw it so. Clocks of different hosts are never compared.
    observed: Option<(LeaseSpec, Instant)>,
    /// The resource version of the Lease when it was last read or written.
    version: Option<u64>,
    /// The Lease's `renewTime` before the first attempt to take it.
    last_led: Option<Timestamp>,
}

impl<'a> Elector<'a> {
    pub fn new(cluster: &'a Cluster, namespace: &'a str, duration: Duration) -> Self {
        let host = std::env::var("HOSTNAME").unwrap_or_else(|_| keys::ORDERLY.to_owned());
        let identity = format!("{host}_{}", super::random_hex(6).unwrap_or_else(|_| std::process::id().to_string()));
        Self { cluster, namespace, identity, duration, held: None, observed: None, version: None, last_led: None }
    }

    /// Runs `lead` whenever this replica holds the Lease, and releases it once `stopping`.
    /// `lead` is told when the Lease was last renewed before that.
    pub async fn run<F: Future<Output = ()>>(
        mut self,
        lead: impl Fn(WriteDeadline, Option<Timestamp>) -> F,
        stopping: &CancellationToken,
    ) {
        while let Some(deadline) = stopping.run_until_cancelled(self.acquire()).await {
            tracing::info!(identity = self.identity, "leading");
            METRICS.leader.set(1);
            let (write_deadline, last_led) = (WriteDeadline::until(deadline), self.last_led);
            tokio::select! {
                biased;
                () = stopping.cancelled() => {}
                () = self.keep(&write_deadline) => tracing::warn!("lost the Lease"),
                () = lead(write_deadline.clone(), last_led) => {}
            }
            write_deadline.move_to(Instant::now());
            self.last_led = None;
            METRICS.forget_leadership();
        }
        if !matches!(tokio::time::timeout(LONGEST_RETRY * 2, self.release()).await, Ok(Ok(()))) {
            tracing::warn!("could not release the Lease; another replica takes it when it expires");
        }
    }

    fn pause(&self) -> Duration {
        (self.duration / 6).min(LONGEST_RETRY)
    }

    async fn acquire(&mut self) -> Instant {
        loop {
            match self.claim().await {
                Ok(Some(deadline)) => return deadline,
                Err(error) if !error.is_conflict() => tracing::warn!(%error, "cannot read or take the Lease"),
                _ => {}
            }
            tokio::time::sleep(self.pause()).await;
        }
    }

    /// Returns when another replica holds the Lease, or has not been renewed in time.
    async fn keep(&mut self, write_deadline: &WriteDeadline) {
        loop {
            let renewal = async {
                tokio::time::sleep(self.pause()).await;
                self.claim().await
            };
            match tokio::time::timeout_at(write_deadline.deadline().into(), renewal).await {
                Ok(Ok(Some(deadline))) => write_deadline.move_to(deadline),
                Ok(Err(error)) => tracing::warn!(%error, "cannot renew the Lease"),
                Ok(Ok(None)) | Err(_) => return,
            }
        }
    }

    /// Takes or renews the Lease, and gives the time until which this replica may write. That is
    /// two thirds of the Lease's duration after this call began; other replicas wait the whole duration.
    async fn claim(&mut self) -> Result<Option<Instant>> {
        let began = Instant::now();
        let at = LEASES.at(self.namespace, keys::ORDERLY);
        let current = match self.held.take() {
            Some(held) => Some(held),
            None => self.cluster.get::<Lease>(at).await?,
        };
        if self.has_gone_back(current.as_ref()) {
            tracing::warn!("the Lease is older than it was, as after a restore of etcd; listing everything again");
            self.cluster.restart_watches();
            return Ok(None);
        }
        let is_new = current.is_none();
        let mut lease = current.unwrap_or_default();
        let spec = lease.spec.get_or_insert_default();
        if !self.is_mine(spec) && !self.is_free(spec) {
            return Ok(None);
        }
        // A write whose answer was lost may have renewed the Lease, although nobody led.
        if !self.is_mine(spec) || self.last_led.is_none() {
            self.last_led = spec.renew_time.as_ref().map(|time| time.0);
        }
        let now = Some(MicroTime(Timestamp::now()));
        if !self.is_mine(spec) {
            spec.lease_transitions = Some(spec.lease_transitions.map_or(0, |count| count + 1));
            (spec.acquire_time, spec.holder_identity) = (now.clone(), Some(self.identity.clone()));
        }
        (spec.renew_time, spec.lease_duration_seconds) = (now, self.duration.as_secs().try_into().ok());
        lease.metadata.name = Some(keys::ORDERLY.to_owned());
        let stored = if is_new {
            self.cluster.create(&LEASES, self.namespace, &lease).await?
        } else {
            self.cluster.replace(at, &lease).await?
        };
        self.has_gone_back(Some(&stored));
        self.held = Some(stored);
        Ok(Some(began + Duration::from_secs(self.duration.as_secs()) * 2 / 3))
    }

    /// Records the Lease's resource version, and returns whether it went down, as it does after a restore of etcd.
    fn has_gone_back(&mut self, lease: Option<&Lease>) -> bool {
        let version = lease.and_then(|lease| lease.metadata.resource_version.as_ref()?.parse().ok());
        std::mem::replace(&mut self.version, version) > version
    }

    fn is_mine(&self, spec: &LeaseSpec) -> bool {
        spec.holder_identity.as_ref() == Some(&self.identity)
    }

    fn is_free(&mut self, spec: &LeaseSpec) -> bool {
        let since =
            self.observed.take().filter(|(known, _)| known == spec).map_or_else(Instant::now, |(_, since)| since);
        self.observed = Some((spec.clone(), since));
        spec.holder_identity.as_deref().is_none_or(str::is_empty)
            || since.elapsed() >= duration_of(spec).unwrap_or(self.duration)
    }

    async fn release(&self) -> Result<()> {
        let at = LEASES.at(self.namespace, keys::ORDERLY);
        loop {
            let mut lease = self.cluster.get::<Lease>(at).await?.unwrap_or_default();
            let Some(spec) = lease.spec.as_mut().filter(|spec| self.is_mine(spec)) else { return Ok(()) };
            spec.holder_identity = Some(String::new());
            match self.cluster.replace(at, &lease).await {
                // A renewal that was under way has landed since the read.
                Err(error) if error.is_conflict() => {}
                result => return result.map(drop),
            }
        }
    }
}

fn duration_of(spec: &LeaseSpec) -> Option<Duration> {
    Some(Duration::from_secs(spec.lease_duration_seconds?.try_into().ok()?))
}

/// Whether a replica seems to hold the Lease. It compares clocks, so it is only good for a warning.
pub async fn has_leader(cluster: &Cluster, namespace: &str) -> bool {
    read(cluster, namespace).await.is_ok_and(|spec| seems_held(&spec))
}

/// Waits out a change of leader. A renewal shows a leader whatever its clock says.
pub async fn wait_for_leader(cluster: &Cluster, namespace: &str) -> Result<bool> {
    let (first, end) = (read(cluster, namespace).await?, Instant::now() + LONGEST_RETRY * 2);
    let mut spec = first.clone();
    while !seems_held(&spec) && spec.renew_time == first.renew_time {
        if Instant::now() > end {
            return Ok(false);
        }
        tokio::time::sleep(LONGEST_RETRY / 10).await;
        spec = read(cluster, namespace).await?;
    }
    Ok(true)
}

async fn read(cluster: &Cluster, namespace: &str) -> Result<LeaseSpec> {
    let lease = cluster.get::<Lease>(LEASES.at(namespace, keys::ORDERLY)).await?;
    Ok(lease.and_then(|lease| lease.spec).unwrap_or_default())
}

fn seems_held(spec: &LeaseSpec) -> bool {
    let age = spec.renew_time.as_ref().map(|time| duration::between(time.0, Timestamp::now()));
    spec.holder_identity.as_ref().is_some_and(|holder| !holder.is_empty()) && age.is_some() && age < duration_of(spec)
}
