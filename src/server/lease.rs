//! Elects the replica that runs the controllers. Every write to the Lease carries its resource version.

use std::time::{Duration, Instant};

use jiff::Timestamp;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::random_hex;
use crate::api::keys;
use crate::cluster::client::Fence;
use crate::cluster::kinds::LEASES;
use crate::cluster::{Cluster, Result};
use crate::metrics::METRICS;

const LONGEST_RETRY: Duration = Duration::from_secs(2);

pub struct Elector<'a> {
    cluster: &'a Cluster,
    namespace: &'a str,
    identity: String,
    duration: Duration,
    /// The Lease as last written by this replica, which saves a read for each renewal.
    held: Option<Value>,
    /// Another's version, and since when it has been unchanged by this replica's clock. Clocks are never compared.
    observed: Option<(Value, Instant)>,
    /// The Lease's `renewTime` before the first attempt to take it.
    last_led: Option<Timestamp>,
}

impl<'a> Elector<'a> {
    pub fn new(cluster: &'a Cluster, namespace: &'a str, duration: Duration) -> Self {
        let host = std::env::var("HOSTNAME").unwrap_or_else(|_| keys::ORDERLY.to_owned());
        let identity = format!("{host}_{}", random_hex(6).unwrap_or_else(|_| std::process::id().to_string()));
        Self { cluster, namespace, identity, duration, held: None, observed: None, last_led: None }
    }

    /// Runs `lead` whenever this replica holds the Lease, and releases it once `stopping`.
    /// `lead` is told when the Lease was last renewed before that.
    pub async fn run<F: Future<Output = ()>>(
        mut self,
        lead: impl Fn(Fence, Option<Timestamp>) -> F,
        stopping: &CancellationToken,
    ) {
        while let Some(deadline) = stopping.run_until_cancelled(self.acquire()).await {
            tracing::info!(identity = self.identity, "leading");
            METRICS.leader.set(1);
            let (fence, last_led) = (Fence::until(deadline), self.last_led);
            tokio::select! {
                biased;
                () = stopping.cancelled() => {}
                () = self.keep(&fence) => tracing::warn!("lost the Lease"),
                () = lead(fence.clone(), last_led) => {}
            }
            fence.move_to(Instant::now());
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

    /// Returns when the Lease is another's, or has not been renewed in time.
    async fn keep(&mut self, fence: &Fence) {
        loop {
            let renewal = async {
                tokio::time::sleep(self.pause()).await;
                self.claim().await
            };
            match tokio::time::timeout_at(fence.deadline().into(), renewal).await {
                Ok(Ok(Some(deadline))) => fence.move_to(deadline),
                Ok(Err(error)) => tracing::warn!(%error, "cannot renew the Lease"),
                Ok(Ok(None)) | Err(_) => return,
            }
        }
    }

    /// Takes or renews the Lease, and gives the time until which this replica may write. That is
    /// counted from before the request, and ends a third of the duration before another may start.
    async fn claim(&mut self) -> Result<Option<Instant>> {
        let began = Instant::now();
        let at = LEASES.at(self.namespace, keys::ORDERLY);
        let current = match self.held.take() {
            Some(held) => Some(held),
            None => self.cluster.get::<Value>(at).await?,
        };
        if current.as_ref().is_some_and(|lease| !self.is_mine(lease) && !self.is_free(lease)) {
            return Ok(None);
        }
        let is_new = current.is_none();
        let mut lease = current.unwrap_or_else(
            || json!({"apiVersion": LEASES.api_version(), "kind": "Lease", "metadata": {"name": keys::ORDERLY}}),
        );
        let now = format!("{:.6}", Timestamp::now());
        // A write whose answer was lost may have renewed the Lease, although nobody led.
        if !self.is_mine(&lease) || self.last_led.is_none() {
            self.last_led = lease["spec"]["renewTime"].as_str().and_then(|time| time.parse().ok());
        }
        if !self.is_mine(&lease) {
            lease["spec"]["leaseTransitions"] =
                lease["spec"]["leaseTransitions"].as_i64().map_or(0, |count| count + 1).into();
            lease["spec"]["acquireTime"] = now.clone().into();
            lease["spec"]["holderIdentity"] = self.identity.clone().into();
        }
        lease["spec"]["renewTime"] = now.into();
        lease["spec"]["leaseDurationSeconds"] = self.duration.as_secs().into();
        self.held = Some(if is_new {
            self.cluster.create(&LEASES, self.namespace, &lease).await?
        } else {
            self.cluster.replace(at, &lease).await?
        });
        Ok(Some(began + Duration::from_secs(self.duration.as_secs()) * 2 / 3))
    }

    fn is_mine(&self, lease: &Value) -> bool {
        lease["spec"]["holderIdentity"] == self.identity.as_str()
    }

    fn is_free(&mut self, lease: &Value) -> bool {
        let spec = &lease["spec"];
        let since =
            self.observed.take().filter(|(known, _)| known == spec).map_or_else(Instant::now, |(_, since)| since);
        self.observed = Some((spec.clone(), since));
        let duration = spec["leaseDurationSeconds"].as_u64().map_or(self.duration, Duration::from_secs);
        spec["holderIdentity"].as_str().is_none_or(str::is_empty) || since.elapsed() >= duration
    }

    async fn release(&self) -> Result<()> {
        let at = LEASES.at(self.namespace, keys::ORDERLY);
        loop {
            let Some(mut lease) = self.cluster.get::<Value>(at).await?.filter(|lease| self.is_mine(lease)) else {
                return Ok(());
            };
            lease["spec"]["holderIdentity"] = "".into();
            match self.cluster.replace(at, &lease).await {
                // A renewal that was under way has landed since the read.
                Err(error) if error.is_conflict() => {}
                result => return result.map(drop),
            }
        }
    }
}
