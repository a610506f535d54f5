//! Retries while the API server is busy at startup. Exiting would add a crash loop's back-off to the outage.

use std::time::Duration;

use crate::k8s::{Cluster, Error};
use crate::util::duration::backoff;

const SHORTEST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

/// Repeats a step until it succeeds, or fails in a way that waiting cannot mend.
pub async fn retry_transient<T, E, F>(step: impl Fn() -> F) -> anyhow::Result<T>
where
    E: Into<anyhow::Error>,
    F: Future<Output = Result<T, E>>,
{
    repeat_while(Error::is_transient, step).await
}

/// The first API call. A failure to connect is not retried: a wrong address is more likely than an outage.
pub async fn own_user(cluster: &Cluster) -> anyhow::Result<String> {
    repeat_while(|error| error.code().is_some() && error.is_transient(), || cluster.username()).await
}

async fn repeat_while<T, E, F>(may_pass: fn(&Error) -> bool, step: impl Fn() -> F) -> anyhow::Result<T>
where
    E: Into<anyhow::Error>,
    F: Future<Output = Result<T, E>>,
{
    let mut failures = 0;
    loop {
        match step().await.map_err(Into::into) {
            Err(error) if error.downcast_ref().is_some_and(may_pass) => {
                tracing::warn!(error = format!("{error:#}"), "a step of the start failed, and is tried again");
            }
            result => return result,
        }
        failures += 1;
        tokio::time::sleep(backoff(failures, SHORTEST_PAUSE, LONGEST_PAUSE)).await;
    }
}
