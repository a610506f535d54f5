//! Other projects' operators and clients, each with Orderly and with plain Kubernetes.
//!
//! `cargo test --test e2e real:: -- --ignored` runs them. They need micromamba, mamba or conda.

mod ansible;
mod dask;
mod kopf;
mod kubelet;
mod opentofu;
mod python;
mod software;
mod tenant;

use std::{sync::LazyLock, thread};

use crate::support::*;

/// A cleanup that ends well within the first request.
const QUICK: Duration = secs(2);
/// One that outlasts both the first request and `widenAfter`.
const SLOW: Duration = secs(35);

/// Not the shared one: there, other tests could take every seat for a held request.
fn cluster() -> &'static Installation {
    static CLUSTER: LazyLock<Installation> = LazyLock::new(|| Setup::default().install(&Cluster::named("real")));
    // First, so that no installer competes with a client that has a time limit.
    software::installed();
    &CLUSTER
}

/// Runs the steps twice at once. The flag is false in the namespace that Orderly leaves to Kubernetes.
fn beside_plain(prefix: &str, steps: impl Fn(&Namespace, bool) + Sync) {
    // A replica holds 8 requests. It answers a ninth at once, which fails a client that does not retry.
    static SEATS: Semaphore = Semaphore::new(5);
    let (cluster, _seat) = (cluster(), SEATS.acquire());
    eprintln!("logs: {}", cluster.logs().display());
    let skip = "metadata: {labels: {orderly.dev/teardown: skip}}";
    thread::scope(|scope| {
        scope.spawn(|| steps(&cluster.namespace_named(&unique(&format!("plain-{prefix}")), skip), false));
        steps(&cluster.namespace(prefix), true);
    });
}

/// Waits until Kubernetes has deleted all that it can of the namespace, and is left with this object.
#[track_caller]
fn wait_stuck(ns: &Namespace, target: &str) -> Value {
    let namespace = ns.wait_for(&ns.target(), |it| it.condition("NamespaceFinalizersRemaining")["status"] == "True");
    ns.wait_gone("serviceaccount/default");
    ns.wait_for(target, Object::is_deleting);
    assert!(!ns.exists(&ns.teardown()));
    namespace
}

/// Kubernetes lists every kind in a stuck namespace every few seconds, which would slow the other tests.
#[track_caller]
fn unstick(ns: &Namespace, target: &str) {
    ns.patch(target, "metadata: {finalizers: []}");
}

#[track_caller]
fn wait_drained(ns: &Namespace) {
    ns.wait_deleted();
    ns.wait_phase("Completed");
}

/// The phase of each `ReleaseTeardown` of the namespace.
fn release_phases(ns: &Namespace) -> Vec<String> {
    let records = ns.within("").select("releaseteardown", &format!("orderly.dev/namespace={ns}"));
    records.iter().map(|record| record.phase().to_owned()).collect()
}

/// After an uninstall, Helm has forgotten the release. Only with Orderly has this member gone too.
#[track_caller]
fn assert_uninstalled(ns: &Namespace, member: &str, has_orderly: bool) {
    assert!(ns.select("secret", "owner=helm").is_empty());
    if has_orderly {
        assert!(!ns.exists(member));
        eventually("the record is Completed", || release_phases(ns) == ["Completed"]);
    } else {
        assert!(ns.get(member).is_deleting() && release_phases(ns).is_empty());
    }
}
