//! Checks that the API server still calls Orderly. Most entries fail open, so nothing else would tell.

use std::time::Duration;

use serde_json::json;
use tokio::sync::watch;

use super::Context;
use super::registration::Registered;
use crate::api::keys;
use crate::cluster::kinds::LEASES;
use crate::decide::duration::backoff;
use crate::decide::route::PROBE_ANSWER;
use crate::metrics::METRICS;

const INTERVAL: Duration = Duration::from_mins(1);

pub async fn run(context: &Context, mut registered: watch::Receiver<Registered>) {
    let lease = json!({"apiVersion": LEASES.api_version(), "kind": "Lease", "metadata": {"name": "orderly-probe", "labels": {keys::PROBE: "true"}}});
    // A registration that never succeeds must show as unreachable too.
    let _ = tokio::time::timeout(INTERVAL, registered.wait_for(Option::is_some)).await;
    let mut failures = 0;
    loop {
        let result = context.cluster.create_dry_run(&LEASES, &context.own_namespace, &lease).await;
        let was_called = result.is_err_and(|error| error.to_string().contains(PROBE_ANSWER));
        METRICS.reachable.get_or_create(&[("probe", "lease")]).set(was_called.into());
        failures = if was_called { 0 } else { failures + 1 };
        // The first few fail whenever the Service has yet to learn of a ready replica.
        if failures > 4 {
            tracing::error!(
                "the API server is not calling Orderly; check the Service, the NetworkPolicy and the certificates"
            );
        }
        tokio::time::sleep(if was_called { INTERVAL } else { backoff(failures, Duration::from_secs(1), INTERVAL) })
            .await;
    }
}
