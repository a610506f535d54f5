//! Checks that the API server still calls Orderly. Most webhooks fail open, so nothing else would tell.

use std::sync::Arc;
use std::time::Duration;

use futures::stream;
use serde_json::json;

use crate::admission::{AdmissionPhase, AdmissionResponse, Review, Route, Webhook, WebhookConfig};
use crate::api::keys;
use crate::k8s::Cluster;
use crate::k8s::kinds::LEASES;
use crate::runtime::Backoff;
use crate::runtime::metrics::METRICS;
use crate::runtime::queue::run_single;

const INTERVAL: Duration = Duration::from_mins(1);
const ANSWER: &str = "Orderly received its probe";

/// Refuses the leader's dry run of a labelled Lease. The refusal proves that the API server called.
pub fn webhook() -> Webhook {
    let configs = |(): &()| {
        let config = WebhookConfig::new("probe").rule(&["CREATE"], "coordination.k8s.io", &["leases"], "Namespaced");
        vec![config.objects_labelled(keys::PROBE)]
    };
    let handler = async |_, review: Review| {
        Ok(if review.request.dry_run { AdmissionResponse::deny(403, ANSWER) } else { AdmissionResponse::allow() })
    };
    Webhook::new(AdmissionPhase::Validating, Route::new("/probe"), &Arc::new(()), configs, handler)
}

pub async fn run(cluster: &Cluster, own_namespace: &str, registration: impl Future) {
    let lease = json!({"apiVersion": LEASES.api_version(), "kind": "Lease", "metadata": {"name": "orderly-probe", "labels": {keys::PROBE: "true"}}});
    // A registration that never succeeds must show as unreachable too.
    let _ = tokio::time::timeout(INTERVAL, registration).await;
    let mut failures = 0;
    let probe = async || {
        let result = cluster.create_dry_run(&LEASES, own_namespace, &lease).await;
        let was_called = result.is_err_and(|error| error.to_string().contains(ANSWER));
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
