//! Wires the webhook and the controllers to the world: TLS, certificates, the Lease, the admin port, shutdown.

mod admin;
pub mod certificates;
pub mod check;
mod controllers;
mod crds;
mod listener;
mod logging;
pub mod options;
pub mod probe;
mod review_thread;
mod rotation;
mod routes;
mod shared_secret;
mod startup;
mod validation;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Context as _;
use tokio::runtime::Handle;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use self::controllers::Controllers;
use self::listener::Listener;
use self::options::Options;
use self::probe::Prober;
use self::review_thread::ReviewThread;
use self::startup::retry_transient;
use crate::admission::registration::Registrar;
use crate::admission::{self, AdmissionPhase, Background, Gate, Signer};
use crate::api::keys;
use crate::inventory::{Changes, Discovery, Scope};
use crate::k8s::Cluster;
use crate::k8s::kinds::{HELD_DELETIONS, RELEASE_TEARDOWNS, RULES};
use crate::runtime::leader_election::Elector;
use crate::runtime::tasks;
use crate::{drain, holds, ownership};

pub use self::logging::init as init_logging;

/// Serves until a signal, or until a supervised task fails.
pub async fn run(cluster: Cluster, options: Options) -> anyhow::Result<()> {
    tokio::select! {
        result = Box::pin(serve(cluster.confirming_refusals(), options)) => result,
        cause = tasks::failure() => anyhow::bail!(cause),
    }
}

async fn serve(cluster: Cluster, options: Options) -> anyhow::Result<()> {
    listener::raise_file_limit();
    let stopping = stop_signal()?;
    let is_ready = Arc::new(AtomicBool::new(false));
    let reviews = ReviewThread::start()?;
    let (admin, socket) = (reviews.bind(options.admin_listen).await?, reviews.bind(options.listen).await?);
    let admin_routes = admin::router(is_ready.clone(), stopping.clone(), Handle::current());
    let admin = Listener::plain(admin, admin_routes).serve(CancellationToken::new(), CancellationToken::new());
    reviews.spawn(tasks::endless("admin listener", admin));

    let Some(prepared) = stopping.run_until_cancelled(prepare(&cluster, &reviews, &options, &stopping)).await else {
        return Ok(());
    };
    let (tls, controllers) = prepared?;
    let Registrar { webhooks, secret_paths, configurations, .. } = &controllers.registrar;
    let closing = CancellationToken::new();
    let (secrets, callers) = (secret_paths.clone(), controllers.prober.callers.clone());
    let gate = Gate { secrets, callers, refuse_from: options.refuse_from.clone() };
    let listener = Listener::tls(socket, admission::router(webhooks.clone(), gate), tls);
    let serving = reviews.spawn(tasks::finite("webhook listener", listener.serve(stopping.clone(), closing.clone())));
    tracing::info!(listen = %options.listen, version = env!("CARGO_PKG_VERSION"), "serving");

    let configurations = configurations.clone();
    // Checked only once: to go unready whenever a configuration is edited would turn every call away.
    tasks::spawn_finite("readiness", async move {
        for (_, mut store) in configurations {
            let _ = store.wait_for(|all| all.iter().flatten().any(|(_, found)| !found.webhooks.is_empty())).await;
        }
        is_ready.store(true, Ordering::Relaxed);
    });
    let lead = |write_deadline, last_led| controllers.run(cluster.with_write_deadline(write_deadline), last_led);
    let linger = async {
        stopping.cancelled().await;
        tokio::time::sleep(options.shutdown_delay).await;
    };
    tokio::join!(Elector::new(&cluster, &options.namespace, options.lease_duration).run(lead, &stopping), linger);
    closing.cancel();
    serving.await?;
    tracing::info!("stopped");
    Ok(())
}

/// Loads all that the webhooks depend on, and starts the tasks that keep it fresh.
async fn prepare(
    cluster: &Cluster,
    reviews: &ReviewThread,
    options: &Options,
    stopping: &CancellationToken,
) -> anyhow::Result<(Arc<rustls::ServerConfig>, Controllers)> {
    let (own_namespace, mode) = (options.namespace.clone(), options.teardown_mode());
    let own_user = startup::own_user(cluster).await?;
    retry_transient(|| crds::ensure(cluster, options.upgrade_crds)).await?;
    let discovery = retry_transient(|| Discovery::start(cluster)).await?;
    tasks::spawn("discovery", discovery.clone().follow());
    // The validating configuration goes first, so that Teardowns are guarded before any drain can start.
    let phases =
        [AdmissionPhase::Validating].into_iter().chain((!options.read_only).then_some(AdmissionPhase::Mutating));
    let watched =
        |phase: AdmissionPhase| (phase, cluster.reflect(phase.resource(), &Scope::all().named(keys::ORDERLY)));
    let configurations: Vec<_> = phases.map(watched).collect();
    let stores = || configurations.iter().map(|(_, store)| store.clone()).collect();
    let secret_paths = retry_transient(|| rotation::start(cluster, &own_namespace, options.path_rotation)).await;
    let secret_paths = secret_paths.context("cannot load the secret path")?;
    let loaded = retry_transient(|| certificates::start(cluster, options, stores())).await;
    let (tls, ca_bundle) = loaded.context("cannot load the certificates")?;
    let rules = cluster.reflect(&RULES, &Scope::all());
    let rule_set = ownership::rules::start(rules.clone(), options.read_only).await?;

    let review_cluster = reviews.connect(cluster)?;
    let background = Background { runtime: Handle::current(), cluster: cluster.clone() };
    let (owners, ownership) = ownership::start(ownership::Setup {
        review_cluster: &review_cluster,
        background: &background,
        discovery: &discovery,
        own_namespace: &own_namespace,
        saved_limit: options.saved_limit.into(),
        skips_forbidden_kinds: options.skip_forbidden_kinds,
        rules,
        rule_set: rule_set.clone(),
    });
    let signer = Signer(secret_paths.clone());
    let drain = drain::Context {
        reader: drain::Reader {
            cluster: cluster.clone(),
            discovery: discovery.clone(),
            changes: Changes::cluster_wide(cluster),
            own_namespace: own_namespace.clone(),
            mode,
            uninstalls: options.uninstalls_mode(),
            is_command: false,
            turns: None,
        },
        may_impersonate: options.impersonate,
        signer: signer.clone(),
        releases: cluster.reflect(&RELEASE_TEARDOWNS, &Scope::all()),
        validating: configurations[0].1.clone(),
        carriers: tokio::sync::watch::Sender::default(),
        held_kinds: tokio::sync::watch::Sender::default(),
        held_deletions: cluster.reflect(&HELD_DELETIONS, &Scope::all()),
    };
    let drains = drain::admit::Context::new(drain.with_cluster(review_cluster), background, own_user, stopping.clone());
    let (drains, checks) = (Arc::new(drains), Arc::new(validation::Context::new(discovery, rule_set)));
    let holds = Arc::new(holds::admit::Context::new(drains.clone()));
    let prober = Arc::new(Prober { callers: Arc::default(), signer, own_namespace });
    tasks::spawn("callers", prober.clone().learn_callers(cluster.clone()));

    let mut webhooks = routes::all(&Arc::new(owners), &drains, &holds, &checks, &prober);
    webhooks.retain(|webhook| configurations.iter().any(|(phase, _)| *phase == webhook.route.phase));
    let registrar =
        Registrar { webhooks: webhooks.into(), address: options.address(), ca_bundle, secret_paths, configurations };
    Ok((tls, Controllers { registrar, ownership, drain, prober }))
}

fn stop_signal() -> std::io::Result<CancellationToken> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let stopping = CancellationToken::new();
    let guard = stopping.clone().drop_guard();
    tasks::spawn_finite("signals", async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
        tracing::info!("stopping");
        drop(guard);
    });
    Ok(stopping)
}
