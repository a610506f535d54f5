//! A broken Orderly starts no drain, warns, and allows the DELETE.

use super::{hook::*, steps::*};
use crate::support::*;

#[track_caller]
fn assert_left_to_kubernetes(ns: &Namespace, why: &str) {
    let reply = ns.delete_once();
    reply.ok();
    assert_mentions(&reply.warnings().concat(), &[&format!("Orderly does not drain namespace {ns}"), why]);
    assert!(!ns.is_active());
}

fn finalized_namespace(api: &Api) -> Namespace {
    let ns = api.namespace("broken");
    ns.finalized("widget/a");
    ns
}

#[test]
fn without_its_cluster_role_binding() {
    let cluster = private();
    let (empty, skipped) = (cluster.namespace("empty"), plain_namespace(&cluster, "skipped"));
    let (full, draining) = (finalized_namespace(&cluster), finalized_namespace(&cluster));
    draining.start_teardown();
    let orderly = cluster.within(SYSTEM_NAMESPACE).as_service_account("orderly");

    cluster.delete("clusterrolebinding/orderly");
    eventually("the rights are gone", || orderly.try_select("teardown", "").is_err());

    assert_left_to_kubernetes(&empty, "forbidden");
    assert_left_to_kubernetes(&full, "forbidden");
    let reply = skipped.try_delete_namespace();
    assert!(reply.is_ok() && reply.warnings().is_empty(), "{reply}");
    draining.try_delete_namespace().denied(429);
}

#[test]
fn without_a_leader_or_one_right_or_its_crds() {
    let cluster = Setup::default().flags("--lease-duration=3s").start();
    let (system, role) = (cluster.within(SYSTEM_NAMESPACE), cluster.get("clusterrole/orderly"));
    let orderly = system.as_service_account("orderly");

    let held_elsewhere =
        "spec: {holderIdentity: lost, leaseDurationSeconds: 3600, renewTime: '2020-01-01T00:00:00.000000Z'}";
    system.patch("lease/orderly", held_elsewhere);
    assert_left_to_kubernetes(&finalized_namespace(&cluster), "Lease");
    system.delete("lease/orderly");
    cluster.leader();

    let ns = finalized_namespace(&cluster);
    let rules: Value =
        serde_json::from_str(&role["rules"].to_string().replace(r#"["patch","delete"]"#, r#"["patch"]"#)).unwrap();
    cluster.patch("clusterrole/orderly", json!({"rules": rules}));
    eventually("the right is gone", || {
        orderly.within(&ns.name).try_delete_with("widget/a", "dryRun: [All]").code == 403
    });
    assert_left_to_kubernetes(&ns, "Widget/a cannot be deleted");
    cluster.patch("clusterrole/orderly", json!({"rules": role["rules"]}));

    let ns = finalized_namespace(&cluster);
    cluster.delete("crd/teardowns.orderly.dev");
    cluster.wait_gone("crd/teardowns.orderly.dev");
    assert_left_to_kubernetes(&ns, "cannot record the drain");
}

#[test]
fn when_the_namespace_may_not_be_labelled() {
    let ns = finalized_namespace(shared());
    let _frozen = Hook::judging(&ns, "UPDATE namespaces", |_| Some("namespaces are immutable here"));

    assert_left_to_kubernetes(&ns, "namespaces are immutable here");
}
