//! `orderly doctor`.

use super::{CONFIGURATIONS, draining_namespace, widget_rule};
use crate::support::*;

/// The checks that are not `ok`, and all that it printed.
fn findings(api: &Api) -> (Vec<String>, Output) {
    let output = api.orderly("doctor -o json").output();
    let report: Value = serde_json::from_str(&output.stdout).unwrap();
    let others = report.items("/checks").iter().filter(|check| check["status"] != "ok");
    (others.map(|check| format!("{} {}", check.text("/name"), check.text("/status"))).collect(), output)
}

#[test]
fn it_passes_a_working_installation_and_names_each_fault() {
    let cluster = Cluster::start();
    let (found, output) = findings(&cluster);
    output.fails(1, "checks failed");
    assert!(
        ["crds failed", "webhooks failed", "round-trip failed"].iter().all(|line| found.contains(&(*line).to_owned())),
        "{found:?}"
    );

    let cluster = Setup::default().helm("--set impersonate=false").flags("--lease-duration=4s").install(&cluster);
    let ns = cluster.namespace("doctor");
    ns.rule(widget_rule());
    let stored = || CONFIGURATIONS.map(|target| cluster.get(target)["metadata"]["resourceVersion"].take());
    let before = stored();
    assert!(cluster.orderly("doctor").ok().ends_with("Orderly works.\n"));
    assert_eq!((findings(&cluster).0, stored()), (vec![], before));
    assert_eq!(cluster.within(SYSTEM_NAMESPACE).names("lease"), ["orderly"]);
    cluster.as_user("nobody").orderly("doctor").fails(4, "not everything could be checked");

    let cancelled = draining_namespace(&cluster);
    cluster.orderly(format!("cancel {cancelled} --reason mistake")).ok();
    assert_eq!(findings(&cluster).0, [""; 0]);

    let other = Server::https(|request| request.admit(json!({"allowed": true})));
    let webhook = json!({
        "name": "guard.example.com", "admissionReviewVersions": ["v1"], "sideEffects": "None", "clientConfig": other.client_config(),
        "rules": [{"operations": ["DELETE"], "apiGroups": [""], "apiVersions": ["v1"], "resources": ["namespaces"]}],
    });
    cluster.make_with("validatingwebhookconfiguration/guard", json!({"webhooks": [webhook]}));
    let (found, output) = findings(&cluster);
    assert!(found == ["other-webhooks warning"] && output.ok().contains("guard.example.com"), "{found:?}");
    cluster.delete("validatingwebhookconfiguration/guard");

    cluster.kill();
    let (found, output) = findings(&cluster);
    assert!(found.contains(&"round-trip failed".to_owned()), "{found:?}");
    output.fails(1, "No replica is ready");

    // With the server away, nothing refuses or repairs these.
    cluster.apply(ns.confine(merged(widget_rule(), "match: {name: '('}")));
    cluster.make_with("namespace/latched", "metadata: {labels: {orderly.dev/draining: 'true'}}");
    cluster.delete("clusterrolebinding/orderly");
    cluster.delete(CONFIGURATIONS[0]);
    cluster.within(SYSTEM_NAMESPACE).delete("secret/orderly-certificates");
    cluster.patch("crd/teardowns.orderly.dev", "metadata: {annotations: {orderly.dev/schema-revision: '1'}}");
    let all = ["crds", "webhooks", "round-trip", "certificates", "leader", "rights", "latches", "rules"];
    eventually("every fault is named", || {
        let (found, _) = findings(&cluster);
        if found == all.map(|name| format!("{name} failed")) { Ok(()) } else { Err(format!("{found:?}")) }
    });
    cluster.orderly("doctor").fails(1, "kubectl label namespace latched orderly.dev/draining-");
}
