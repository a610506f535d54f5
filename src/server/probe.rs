//! Checks that the API server still calls Orderly. Most webhooks fail open, so nothing else would tell.

use std::sync::Arc;
use std::time::Duration;

use futures::stream;
use serde_json::json;

use crate::admission::{AdmissionPhase, AdmissionResponse, Review, Route, Webhook, WebhookConfig};
use crate::api::keys;
use crate::k8s::kinds::LEASES;
use crate::k8s::{Cluster, Result};
use crate::runtime::Backoff;
use crate::runtime::metrics::METRICS;
use crate::runtime::queue::run_single;

const INTERVAL: Duration = Duration::from_mins(1);
const ANSWER: &str = "Orderly received its probe";

/// Refuses the dry run of a labelled Lease. The refusal proves that the API server called.
///
/// The one that is registered has a secret path, so that it passes the same checks as the start of a drain.
/// The plain path is for a leader of an earlier release.
pub fn webhooks() -> [Webhook; 2] {
    let configs = |(): &()| {
        let config = WebhookConfig::new("probe").rule(&["CREATE"], "coordination.k8s.io", &["leases"], "Namespaced");
        vec![config.objects_labelled(keys::PROBE)]
    };
    let handler = async |_, review: Review| {
        Ok(if review.request.dry_run { AdmissionResponse::deny(403, ANSWER) } else { AdmissionResponse::allow() })
    };
    let (route, phase, context) = (Route::new("/probe"), AdmissionPhase::Validating, &Arc::new(()));
    [
        Webhook::new(phase, Route { is_secret: true, ..route }, context, configs, handler),
        Webhook::new(phase, route, context, |()| Vec::new(), handler),
    ]
}

/// Whether the API server passed a dry run on to Orderly, and got its answer.
pub async fn round_trip(cluster: &Cluster, own_namespace: &str) -> Result<bool> {
    let lease = json!({"apiVersion": LEASES.api_version(), "kind": "Lease", "metadata": {"name": "orderly-probe", "labels": {keys::PROBE: "true"}}});
    match cluster.create_dry_run(&LEASES, own_namespace, &lease).await {
        Err(error) if error.to_string().contains(ANSWER) => Ok(true),
        result => result.map(|()| false),
    }
}

pub async fn run(cluster: &Cluster, own_namespace: &str, registration: impl Future) {
    // A registration that never succeeds must show as unreachable too.
    let _ = tokio::time::timeout(INTERVAL, registration).await;
    let mut failures = 0;
    let probe = async || {
        let was_called = round_trip(cluster, own_namespace).await.unwrap_or(false);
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
