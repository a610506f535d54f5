//! The controller that keeps the two webhook configurations in step with the webhooks, the certificates and the secret path.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::stream::{self, LocalBoxStream};
use serde_json::{Value, json};
use tokio::sync::watch;

use super::route::AdmissionPhase;
use super::secret_path::SecretPaths;
use super::webhook::Webhook;
use super::webhook_config::{Address, WebhookConfig};
use crate::api::{Meta, Resource, WebhookConfiguration, keys};
use crate::inventory::Store;
use crate::k8s::{Cluster, Result};
use crate::runtime::Backoff;
use crate::runtime::queue::{changes, run_single};
use crate::util::duration::backoff;

/// Lets a burst of changes, such as a chart's presets, become one write.
const BATCHING: Duration = Duration::from_millis(50);
const FIRST_RETRY: Duration = Duration::from_millis(250);

/// If another controller keeps editing a configuration, Orderly undoes that ever less often, down to this interval.
const SLOWEST_REPAIR: Duration = Duration::from_mins(5);

pub struct Registrar {
    pub webhooks: Arc<[Webhook]>,
    pub address: Address,
    /// PEM.
    pub ca_bundle: watch::Receiver<String>,
    pub secret_paths: watch::Receiver<SecretPaths>,
    /// In the order in which they are written.
    pub configurations: Vec<(AdmissionPhase, Store<WebhookConfiguration>)>,
}

/// What was last written to one configuration.
#[derive(Default)]
struct Applied {
    webhooks: Vec<Value>,
    result: Meta,
    repairs: u32,
    last_repair: Option<Instant>,
}

impl Registrar {
    /// `inputs` gives what the webhooks' configs depend on, and `changed` says when. Once the configs are written for
    /// a value of it, that value goes to `registered`.
    pub async fn run<T>(
        &self,
        cluster: &Cluster,
        changed: [LocalBoxStream<'static, ()>; 3],
        inputs: impl Fn() -> T,
        registered: watch::Sender<Option<T>>,
    ) {
        let edits = self.configurations.iter().map(|(_, store)| changes(store));
        let triggers =
            stream::select_all(edits.chain([changes(&self.ca_bundle), changes(&self.secret_paths)]).chain(changed));
        let mut applied: Vec<Applied> = self.configurations.iter().map(|_| Applied::default()).collect();
        let reconcile = async || -> Result<Option<Duration>> {
            tokio::time::sleep(BATCHING).await;
            let (inputs, paths) = (inputs(), self.secret_paths.borrow().clone());
            let mut delay: Result<Option<Duration>> = Ok(None);
            for ((phase, store), applied) in self.configurations.iter().zip(&mut applied) {
                let synced = applied.sync(cluster, phase.resource(), self.render(*phase, &paths), store).await;
                delay = delay.and_then(|earlier| Ok(earlier.max(synced?)));
            }
            let delay = delay.inspect_err(|error| {
                tracing::error!(error = paths.redact(&error.to_string()), "cannot register the webhooks");
            })?;
            registered.send_replace(Some(inputs));
            Ok(delay)
        };
        run_single(triggers, Backoff(FIRST_RETRY, Duration::from_secs(10)), reconcile).await;
    }

    fn render(&self, phase: AdmissionPhase, paths: &SecretPaths) -> Vec<Value> {
        let webhooks = self.webhooks.iter().filter(|webhook| webhook.route.phase == phase);
        let render = |config: WebhookConfig, route| {
            config.render(route, &self.address, &self.ca_bundle.borrow(), &paths.current)
        };
        webhooks.flat_map(|hook| (hook.configs)().into_iter().map(|config| render(config, hook.route))).collect()
    }
}

impl Applied {
    /// Gives the time to wait, if a repair has been put off.
    async fn sync(
        &mut self,
        cluster: &Cluster,
        resource: &Resource,
        webhooks: Vec<Value>,
        store: &Store<WebhookConfiguration>,
    ) -> Result<Option<Duration>> {
        if webhooks == self.webhooks {
            let is_ours = |seen: &Meta| seen.uid == self.result.uid && seen.generation <= self.result.generation;
            if store.borrow().as_ref().is_none_or(|all| all.values().any(|seen| is_ours(&seen.metadata))) {
                return Ok(None);
            }
            let quiet = self.last_repair.map_or(Duration::MAX, |at| at.elapsed());
            self.repairs = if quiet > SLOWEST_REPAIR * 2 { 0 } else { self.repairs };
            if let Some(wait) = backoff(self.repairs, FIRST_RETRY, SLOWEST_REPAIR).checked_sub(quiet) {
                return Ok(Some(wait));
            }
        }
        let configuration = json!({
            "apiVersion": resource.api_version(),
            "kind": resource.kind.kind,
            // Without this, AKS rewrites the selectors.
            "metadata": {"name": keys::ORDERLY, "annotations": {keys::AKS_ENFORCER: "true"}},
            "webhooks": webhooks,
        });
        self.result = cluster.apply(resource.named(keys::ORDERLY), &configuration).await?;
        if webhooks == self.webhooks {
            (self.repairs, self.last_repair) = (self.repairs + 1, Some(Instant::now()));
        }
        tracing::info!(kind = resource.kind.kind, entries = webhooks.len(), "registered webhooks");
        self.webhooks = webhooks;
        Ok(None)
    }
}
