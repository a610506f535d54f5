//! The plain manifests, a server outside the cluster, and `orderly uninstall`.

use super::{CONFIGURATIONS, draining_namespace, wait_called, widget_rule};
use crate::support::*;

#[test]
fn the_plain_manifests_install_show_no_drift_and_uninstall_with_no_server() {
    let cluster = Setup::default().attach(&Cluster::start());
    let kubectl = |command: &str| cluster.kubectl(command).arg("-k").arg(repository("manifests"));
    kubectl("apply --server-side").ok();
    let system = cluster.within(SYSTEM_NAMESPACE);
    eventually("two Pods pass the restricted standard", || system.list("pod").len() == 2);
    assert_eq!(system.get("poddisruptionbudget/orderly")["spec"]["maxUnavailable"], 1);

    // With a URL the Service stays as the manifests have it.
    let port = Port::claim();
    let replica = cluster.add_replica(&format!("--listen={port} --url=https://{port} --log-format=text"));
    let ns = cluster.namespace("kustomize");
    ns.rule(widget_rule());
    ns.make("widget/a");
    wait_called(&ns);
    let entry = cluster.get(CONFIGURATIONS[0])["webhooks"][0].take();
    assert!(entry.text("/clientConfig/url").starts_with(&format!("https://{port}/")), "{entry}");
    let log = replica.log();
    assert!(log.contains(&format!(" INFO serving listen={port}")) && !log.contains('\x1b'), "{log}");

    assert_eq!(kubectl("diff --server-side").ok(), "");

    uninstall_frees_a_latched_namespace(&cluster);
}

fn uninstall_frees_a_latched_namespace(cluster: &Installation) {
    let ns = draining_namespace(cluster);
    let linked = cluster.namespace("linked");
    linked.rule(widget_rule());
    for target in ["widget/a", "secret/a", "widget/stripped", "secret/stripped"] {
        linked.make(target);
    }
    let foreign = json!({"metadata": {"ownerReferences": [linked.get("widget/stripped").reference()]}});
    linked.make_with("secret/foreign", foreign);
    cluster.kill();
    linked.patch("secret/stripped", "metadata: {annotations: null}");
    linked.delete("widget/a");
    ns.try_delete_namespace().refused(500, "latch.orderly.dev");

    let removal = cluster.orderly("uninstall -o json").json();

    assert_eq!(removal["unlatchedNamespaces"], json!([ns.name]));
    assert!(CONFIGURATIONS.iter().all(|target| !cluster.exists(target)));
    assert_eq!(ns.get(&ns.target()).label("orderly.dev/draining"), "");
    ns.try_delete_namespace().ok();
    linked.delete("widget/stripped");
    linked.wait_gone("secret/foreign");
    linked.flush_garbage();
    assert_eq!(linked.names("secret"), ["a", "stripped"]);
    assert_eq!(cluster.orderly("uninstall -o json").json()["webhookConfigurations"], json!([]));
}
