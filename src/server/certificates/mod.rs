//! The serving certificate. Whatever its source, a new pair is served only once the API server trusts its CA.

mod files;
mod renewal;
mod self_managed;
pub mod serving_cert;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Context;
use arc_swap::ArcSwap;
use data_encoding::BASE64;
use rustls::ServerConfig;
use rustls::server::{ClientHello, ResolvesServerCert, WebPkiClientVerifier};
use rustls::sign::CertifiedKey;
use tokio::sync::watch;

use self::serving_cert::{Bundle, ServingCert};
use super::options::Options;
use crate::api::{WebhookConfiguration, keys};
use crate::inventory::Store;
use crate::k8s::{Cluster, crypto};
use crate::runtime::metrics::METRICS;
use crate::runtime::tasks;

/// The API server needs a moment to act on a configuration that it has stored.
const PROPAGATION: Duration = Duration::from_secs(1);

/// The leader may get its copy of a mounted Secret this much later than another replica.
const LONGEST_WAIT_FOR_TRUST: Duration = Duration::from_mins(3);

/// A replaced CA stays registered this long, for replicas that still serve its pair.
const OVERLAP: Duration = Duration::from_hours(1);
const MAX_RETIRED: usize = 4;

#[derive(Debug)]
struct Served(ArcSwap<CertifiedKey>);

impl ResolvesServerCert for Served {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        Some(self.0.load_full())
    }
}

/// What the API server trusts, as the webhook configurations say.
#[derive(Clone)]
struct Trust(Vec<Store<WebhookConfiguration>>);

impl Trust {
    fn covers(&self, wanted: &Bundle) -> bool {
        self.0.iter().all(|store| is_registered(store.borrow().as_ref(), wanted))
    }

    async fn wait_for(self, wanted: &Bundle) {
        for mut store in self.0 {
            drop(store.wait_for(|all| is_registered(all.as_ref(), wanted)).await);
        }
    }
}

fn is_registered(all: Option<&BTreeMap<String, WebhookConfiguration>>, wanted: &Bundle) -> bool {
    let encoded = all.and_then(|all| Some(&all.get(keys::ORDERLY)?.webhooks.first()?.client_config.ca_bundle));
    let registered = encoded.and_then(|encoded| Bundle::parse(&BASE64.decode(encoded.as_bytes()).ok()?).ok());
    registered.is_some_and(|registered| wanted.0.iter().all(|ca| registered.0.contains(ca)))
}

/// Gives the TLS configuration, and the PEM bundle to register.
pub async fn start(
    cluster: &Cluster,
    options: &Options,
    configurations: Vec<Store<WebhookConfiguration>>,
) -> anyhow::Result<(Arc<ServerConfig>, watch::Receiver<String>)> {
    let trust = Trust(configurations);
    let mut certs = match (&options.tls_cert, &options.tls_key, &options.tls_ca) {
        (Some(cert), Some(key), Some(ca)) => files::start([cert.clone(), key.clone(), ca.clone()], options.host())?,
        _ => self_managed::start(cluster, options, trust.clone()).await?,
    };
    let first = certs.borrow_and_update().clone();
    METRICS.certificate_expiry.set(first.expires.as_second());
    let served = Arc::new(Served(ArcSwap::new(first.pair.clone())));
    let (bundles, bundle) = watch::channel(first.bundle.to_pem());
    tasks::spawn("serving certificate", follow(first, certs, served.clone(), bundles, trust));

    let builder = ServerConfig::builder_with_provider(crypto()).with_safe_default_protocol_versions()?;
    let builder = match &options.client_ca {
        Some(path) => {
            let cas = std::fs::read(path).map_err(anyhow::Error::from).and_then(|pem| Bundle::parse(&pem));
            let roots = cas.with_context(|| format!("--client-ca {}", path.display()))?.roots();
            builder.with_client_cert_verifier(WebPkiClientVerifier::builder_with_provider(roots, crypto()).build()?)
        }
        None => builder.with_no_client_auth(),
    };
    let mut config = builder.with_cert_resolver(served);
    config.alpn_protocols = vec![b"http/1.1".to_vec()];
    Ok((Arc::new(config), bundle))
}

async fn follow(
    mut current: ServingCert,
    mut certs: watch::Receiver<ServingCert>,
    served: Arc<Served>,
    bundles: watch::Sender<String>,
    trust: Trust,
) {
    let mut retired: Vec<(Vec<u8>, Instant)> = Vec::new();
    loop {
        if let Ok(Err(_)) = tokio::time::timeout(OVERLAP, certs.changed()).await {
            return;
        }
        let next = certs.borrow_and_update().clone();
        let replaced = current.bundle.0.iter().filter(|ca| !next.bundle.0.contains(ca));
        retired.splice(0..0, replaced.map(|ca| (ca.clone(), Instant::now())));
        retired.retain(|(ca, since)| since.elapsed() < OVERLAP && !next.bundle.0.contains(ca));
        retired.truncate(MAX_RETIRED.max(current.bundle.0.len()));
        let pem = Bundle(next.bundle.0.iter().chain(retired.iter().map(|(ca, _)| ca)).cloned().collect()).to_pem();
        bundles.send_if_modified(|known| std::mem::replace(known, pem.clone()) != pem);

        if next.pair.cert != current.pair.cert {
            let _ = tokio::time::timeout(LONGEST_WAIT_FOR_TRUST, trust.clone().wait_for(&next.bundle)).await;
            tokio::time::sleep(PROPAGATION).await;
            served.0.store(next.pair.clone());
            METRICS.certificate_expiry.set(next.expires.as_second());
            tracing::info!(expires = %next.expires, "serving a new certificate");
        }
        current = next;
    }
}
