//! Keeps the two webhook configurations in step with the rules, the certificates and the secret path.

use std::sync::Arc;
use std::time::{Duration, Instant};

use base64::Engine;
use serde_json::{Value, json};
use tokio::sync::watch;

use super::Context;
use crate::api::keys;
use crate::api::meta::Meta;
use crate::cluster::kinds::{MUTATING, VALIDATING};
use crate::cluster::watch::Mirror;
use crate::cluster::{Cluster, Result};
use crate::decide::duration::backoff;
use crate::decide::entries::{Address, Installation};
use crate::decide::ownership::rulebook::Rulebook;
use crate::decide::resource::Resource;
use crate::decide::secret_path::SecretPaths;

/// Lets a burst of changes, such as a chart's presets, become one write.
const BATCHING: Duration = Duration::from_millis(50);
const FIRST_RETRY: Duration = Duration::from_millis(250);
const LONGEST_RETRY: Duration = Duration::from_secs(10);

/// Edits by others are undone ever more slowly while they keep coming, so that a fight stays cheap.
const LONGEST_TRUCE: Duration = Duration::from_mins(5);

/// The rules whose entries the API server has.
pub type Registered = Option<Arc<Rulebook>>;

#[derive(Clone)]
pub struct Registrar {
    pub address: Address,
    pub own_user: String,
    /// PEM.
    pub ca_bundle: watch::Receiver<String>,
    pub secret_paths: watch::Receiver<SecretPaths>,
    /// The mutating configuration and the validating one.
    pub configurations: [Mirror; 2],
}

/// What was last written to one configuration.
#[derive(Default)]
struct Applied {
    entries: Vec<Value>,
    result: Meta,
    repairs: u32,
    last_repair: Option<Instant>,
}

impl Registrar {
    pub(super) async fn run(mut self, context: &Context, registered: watch::Sender<Registered>) {
        let (mut rulebooks, mut catalogs) = (context.rulebook.clone(), context.discovery.subscribe());
        let mut applied = [Applied::default(), Applied::default()];
        let mut failures = 0;
        loop {
            let rulebook = rulebooks.borrow_and_update().clone();
            let paths = self.secret_paths.borrow_and_update().clone();
            let entries = Installation {
                address: &self.address,
                own_namespace: &context.own_namespace,
                own_user: &self.own_user,
                ca_bundle: &base64::engine::general_purpose::STANDARD.encode(&*self.ca_bundle.borrow_and_update()),
                secret_path: &paths.current,
                reach: context.reach,
            }
            .entries(&rulebook, &catalogs.borrow_and_update());

            let ([mutating, validating], [first, second]) = (&mut self.configurations, &mut applied);
            // The validating one goes first: it holds the guard on Teardowns, and the other makes replicas ready.
            let validated = second.sync(&context.cluster, &VALIDATING, entries.validating, validating).await;
            let mutated = first.sync(&context.cluster, &MUTATING, entries.mutating, mutating).await;
            let retry = match validated.and_then(|one| Ok(one.max(mutated?))) {
                Ok(truce) => {
                    failures = 0;
                    registered.send_replace(Some(rulebook));
                    truce
                }
                Err(error) => {
                    failures += 1;
                    tracing::error!(error = paths.redact(&error.to_string()), "cannot register the webhooks");
                    Some(backoff(failures, FIRST_RETRY, LONGEST_RETRY))
                }
            };
            tokio::select! {
                Ok(()) = rulebooks.changed() => {}
                Ok(()) = catalogs.changed() => {}
                Ok(()) = self.ca_bundle.changed() => {}
                Ok(()) = self.secret_paths.changed() => {}
                Ok(()) = mutating.changed() => {}
                Ok(()) = validating.changed() => {}
                () = tokio::time::sleep(retry.unwrap_or(Duration::from_hours(24))) => {}
            }
            tokio::time::sleep(BATCHING).await;
        }
    }
}

impl Applied {
    /// Gives the time to wait, if a repair has been put off.
    async fn sync(
        &mut self,
        cluster: &Cluster,
        resource: &Resource,
        entries: Vec<Value>,
        mirror: &mut Mirror,
    ) -> Result<Option<Duration>> {
        let seen = mirror.borrow_and_update().as_ref().map(|all| all.get(keys::ORDERLY).and_then(Meta::of));
        if entries == self.entries {
            let is_intact = seen.is_none_or(|seen| {
                seen.is_some_and(|seen| seen.uid == self.result.uid && seen.generation <= self.result.generation)
            });
            if is_intact {
                return Ok(None);
            }
            let quiet = self.last_repair.map_or(Duration::MAX, |at| at.elapsed());
            self.repairs = if quiet > LONGEST_TRUCE * 2 { 0 } else { self.repairs };
            if let Some(wait) = backoff(self.repairs, FIRST_RETRY, LONGEST_TRUCE).checked_sub(quiet) {
                return Ok(Some(wait));
            }
        }
        let configuration = json!({
            "apiVersion": resource.api_version(),
            "kind": resource.kind.kind,
            // Without this, AKS rewrites the selectors.
            "metadata": {"name": keys::ORDERLY, "annotations": {keys::AKS_ENFORCER: "true"}},
            "webhooks": entries,
        });
        self.result = cluster.apply(resource.named(keys::ORDERLY), &configuration).await?;
        if entries == self.entries {
            (self.repairs, self.last_repair) = (self.repairs + 1, Some(Instant::now()));
        }
        tracing::info!(kind = resource.kind.kind, entries = entries.len(), "registered webhooks");
        self.entries = entries;
        Ok(None)
    }
}
