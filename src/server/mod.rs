//! Wires the webhook and the controllers to the world: TLS, certificates, the Lease, the admin port, shutdown.

mod admin;
mod certificates;
mod crds;
mod lease;
mod listener;
mod logging;
pub mod options;
mod review_thread;
mod rules;
mod secret_path;
mod shared_secret;
mod startup;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Context as _;
use tokio::runtime::Handle;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

pub use self::logging::init as init_logging;
use self::options::Options;
use self::review_thread::ReviewThread;
use self::startup::patiently;
use crate::api::keys;
use crate::cluster::Cluster;
use crate::cluster::discovery::Discovery;
use crate::cluster::kinds::{MUTATING, RULES, VALIDATING};
use crate::cluster::owners::Owners;
use crate::cluster::watch::Scope;
use crate::controller::registration::Registrar;
use crate::{controller, webhook};

pub async fn run(cluster: Cluster, options: Options) -> anyhow::Result<()> {
    listener::raise_file_limit();
    let stopping = stop_signal()?;
    let is_ready = Arc::new(AtomicBool::new(false));
    let reviews = ReviewThread::start()?;
    let (admin, socket) = (reviews.bind(options.admin_listen).await?, reviews.bind(options.listen).await?);
    let admin_routes = admin::router(is_ready.clone(), stopping.clone(), Handle::current());
    reviews.spawn(
        listener::Listener::plain(admin, admin_routes).serve(CancellationToken::new(), CancellationToken::new()),
    );

    let Some(prepared) = stopping.run_until_cancelled(prepare(&cluster, &reviews, &options, &stopping)).await else {
        return Ok(());
    };
    let Prepared { tls, webhook, leader, registrar } = prepared?;
    let closing = CancellationToken::new();
    let serving = reviews
        .spawn(listener::Listener::tls(socket, webhook::router(webhook), tls).serve(stopping.clone(), closing.clone()));
    tracing::info!(listen = %options.listen, version = env!("CARGO_PKG_VERSION"), "serving");

    let mut configuration = registrar.configurations[0].clone();
    tokio::spawn(async move {
        // Only the first time: to go unready whenever the configuration is touched would turn every call away.
        let has_entries = |all: &Option<std::collections::BTreeMap<String, serde_json::Value>>| {
            all.iter().flat_map(|all| all.values()).any(|found| found["webhooks"][0].is_object())
        };
        is_ready.store(configuration.wait_for(has_entries).await.is_ok(), Ordering::Relaxed);
    });
    let lead = |fence, last_led| {
        controller::run(
            controller::Context { cluster: cluster.fenced(fence), last_led, ..leader.clone() },
            registrar.clone(),
        )
    };
    let linger = async {
        stopping.cancelled().await;
        tokio::time::sleep(options.shutdown_delay).await;
    };
    tokio::join!(
        lease::Elector::new(&cluster, &options.namespace, options.lease_duration).run(lead, &stopping),
        linger
    );
    closing.cancel();
    serving.await?;
    tracing::info!("stopped");
    Ok(())
}

struct Prepared {
    tls: Arc<rustls::ServerConfig>,
    webhook: webhook::Context,
    leader: controller::Context,
    registrar: Registrar,
}

/// Loads all that an answer depends on, and starts the tasks that keep it fresh.
async fn prepare(
    cluster: &Cluster,
    reviews: &ReviewThread,
    options: &Options,
    stopping: &CancellationToken,
) -> anyhow::Result<Prepared> {
    let (own_namespace, reach) = (options.namespace.clone(), options.teardown);
    let own_user = startup::own_user(cluster).await?;
    patiently(|| crds::ensure(cluster, options.upgrade_crds)).await?;
    let discovery = patiently(|| Discovery::start(cluster)).await?;
    tokio::spawn(discovery.clone().follow());
    let configurations =
        [&MUTATING, &VALIDATING].map(|resource| cluster.mirror(resource, &Scope::all().named(keys::ORDERLY)));
    let secret_paths = patiently(|| secret_path::start(cluster, &own_namespace, options.path_rotation))
        .await
        .context("cannot load the secret path")?;
    let (tls, ca_bundle) = patiently(|| certificates::start(cluster, options, configurations.clone()))
        .await
        .context("cannot load the certificates")?;
    let rules = cluster.mirror(&RULES, &Scope::all());
    let rulebook = rules::start(rules.clone()).await?;

    let registrar = Registrar {
        address: options.address(),
        own_user: own_user.clone(),
        ca_bundle,
        secret_paths: secret_paths.clone(),
        configurations,
    };
    let leader = controller::Context {
        cluster: cluster.clone(),
        discovery: discovery.clone(),
        owners: Arc::new(Owners::new(cluster, &discovery, &own_namespace)),
        rules,
        rulebook: rulebook.clone(),
        own_namespace: own_namespace.clone(),
        reach,
        last_led: None,
    };
    let background =
        webhook::Background { runtime: Handle::current(), cluster: cluster.clone(), owners: leader.owners.clone() };
    let (cluster, stopping) = (reviews.connect(cluster)?, stopping.clone());
    let webhook = webhook::Context {
        owners: Owners::new(&cluster, &discovery, &own_namespace),
        cluster,
        background,
        discovery,
        rulebook,
        secret_paths,
        own_namespace,
        own_user,
        reach,
        stopping,
    };
    Ok(Prepared { tls, webhook, leader, registrar })
}

fn stop_signal() -> std::io::Result<CancellationToken> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let stopping = CancellationToken::new();
    let guard = stopping.clone().drop_guard();
    tokio::spawn(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
        tracing::info!("stopping");
        drop(guard);
    });
    Ok(stopping)
}

fn random_hex(bytes: usize) -> anyhow::Result<String> {
    let mut random = vec![0; bytes];
    ring::rand::SecureRandom::fill(&ring::rand::SystemRandom::new(), &mut random)
        .map_err(|_| anyhow::anyhow!("the system gives no random numbers"))?;
    Ok(crate::decide::text::hex(&random))
}
