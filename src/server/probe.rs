//! Sends a dry run through the API server to Orderly. That shows that the API server still calls, which nothing else
//! would since most webhooks fail open, and from which address.

use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, stream};
use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use crate::admission::{AdmissionResponse, Callers, Review, Signer, WebhookConfig};
use crate::api::keys;
use crate::k8s::kinds::LEASES;
use crate::k8s::{Cluster, Result};
use crate::runtime::Backoff;
use crate::runtime::metrics::METRICS;
use crate::runtime::queue::run_single;

const INTERVAL: Duration = Duration::from_mins(1);
const ANSWER: &str = "Orderly received its probe";

/// A probe can end up in an audit log, so it soon loses its worth.
const VALID_FOR: SignedDuration = SignedDuration::from_secs(30);

/// Each probe takes one of several API servers, one of their proxies and one of the replicas, by chance.
const MAX_PROBES: usize = 100;
const CONCURRENT_PROBES: usize = 4;

pub struct Prober {
    pub callers: Arc<Callers>,
    pub signer: Signer,
    pub own_namespace: String,
}

pub fn matches(_: &Prober) -> [WebhookConfig; 1] {
    [WebhookConfig::new("probe").kinds(&["CREATE"], [&*LEASES]).objects_labelled(keys::PROBE)]
}

/// Refuses the dry run of a labelled Lease. The refusal proves that the API server called.
pub async fn review(prober: Arc<Prober>, review: Review) -> Result<AdmissionResponse> {
    let nonce = review.request.object.as_ref().and_then(|lease| lease.metadata.annotation(keys::PROBE));
    if nonce.is_some_and(|nonce| prober.is_own(nonce)) {
        prober.callers.confirm(review.caller);
    }
    Ok(if review.request.dry_run { AdmissionResponse::deny(403, ANSWER) } else { AdmissionResponse::allow() })
}

/// Whether the API server passed a dry run on to Orderly, and got its answer.
pub async fn round_trip(cluster: &Cluster, own_namespace: &str) -> Result<bool> {
    send(cluster, own_namespace, "").await
}

async fn send(cluster: &Cluster, own_namespace: &str, nonce: &str) -> Result<bool> {
    let metadata =
        json!({"name": "orderly-probe", "labels": {keys::PROBE: "true"}, "annotations": {keys::PROBE: nonce}});
    let lease = json!({"apiVersion": LEASES.api_version(), "kind": "Lease", "metadata": metadata});
    match cluster.create_dry_run(&LEASES, own_namespace, &lease).await {
        Err(error) if error.to_string().contains(ANSWER) => Ok(true),
        result => result.map(|()| false),
    }
}

impl Prober {
    /// Signed, and not remembered, since another replica may receive it.
    fn nonce(&self) -> String {
        let now = Timestamp::now().to_string();
        format!("{now} {}", self.signer.sign(&now))
    }

    fn is_own(&self, nonce: &str) -> bool {
        let Some((time, signature)) = nonce.split_once(' ') else { return false };
        let is_fresh = time.parse().is_ok_and(|time| Timestamp::now().duration_since(time).abs() < VALID_FOR);
        is_fresh && self.signer.has_signed(time, signature)
    }

    async fn probe(&self, cluster: &Cluster) -> bool {
        send(cluster, &self.own_namespace, &self.nonce()).await.unwrap_or(false)
    }

    /// Runs on every replica, and probes only while a caller is waiting for that.
    pub async fn learn_callers(self: Arc<Self>, cluster: Cluster) {
        loop {
            self.callers.wanted(true).await;
            let addresses = self.callers.awaiting();
            // A new connection may reach another API server.
            let probes = stream::iter(0..MAX_PROBES).for_each_concurrent(CONCURRENT_PROBES, async |_| {
                if let Ok(cluster) = cluster.separate() {
                    self.probe(&cluster).await;
                }
            });
            tokio::select! {
                () = probes => {}
                () = self.callers.wanted(false) => {}
            }
            self.callers.give_up(&addresses);
        }
    }

    /// Runs on the leader, for the metric.
    pub async fn monitor(&self, cluster: &Cluster, registration: impl Future) {
        // A registration that never succeeds must show as unreachable too.
        let _ = tokio::time::timeout(INTERVAL, registration).await;
        let mut failures = 0;
        let probe = async || {
            let was_called = self.probe(cluster).await;
            METRICS.reachable.get_or_create(&[("probe", "lease")]).set(was_called.into());
            failures = if was_called { 0 } else { failures + 1 };
            // The first few fail whenever the Service has yet to learn of a ready replica.
            if failures > 4 {
                tracing::error!(
                    "the API server is not calling Orderly; check the Service, the NetworkPolicy and the certificates"
                );
            }
            was_called.then_some(Some(INTERVAL)).ok_or(())
        };
        run_single(stream::empty::<()>(), Backoff(Duration::from_secs(1), INTERVAL), probe).await;
    }
}
