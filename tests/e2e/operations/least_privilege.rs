//! What Orderly's own token can do, under each of the chart's restrictions.

use super::{draining_namespace, widget_rule};
use crate::support::*;

fn as_orderly(api: &Api, namespace: &str) -> Api {
    api.within(SYSTEM_NAMESPACE).as_service_account("orderly").within(namespace)
}

#[track_caller]
fn assert_refused(reply: &Reply, words: &str) {
    assert!(reply.code == 403 && reply.text.contains(words), "{reply}");
}

#[test]
fn confined_it_changes_only_metadata_and_nothing_in_the_system_namespaces() {
    let ns = shared().namespace("confined");
    let orderly = as_orderly(&ns, &ns.name);
    let (binding, owner) = (format!("rolebinding/{}", ns.grant("someone", "get", "pods")), ns.make("widget/a"));
    ns.make_with("pod/p", "spec: {automountServiceAccountToken: false}");
    ns.make_with("deployment/d", "spec: {replicas: 0}");
    ns.make_with("secret/s", "{metadata: {labels: {app: a}, annotations: {note: a}}, stringData: {key: a}}");

    let itself = json!({"subjects": [{"kind": "ServiceAccount", "name": "orderly", "namespace": SYSTEM_NAMESPACE}]});
    for (target, patch, words) in [
        (&*binding, itself.clone(), "only an object's metadata"),
        ("clusterrolebinding/cluster-admin", itself.clone(), "only an object's metadata"),
        (
            "pod/p",
            yaml("spec: {containers: [{name: main, image: example.invalid/other}]}"),
            "only an object's metadata",
        ),
        ("deployment/d/scale", yaml("spec: {replicas: 1}"), "only an object's metadata"),
        ("secret/s", yaml("stringData: {key: b}"), "only an object's metadata"),
        ("secret/s", yaml("data: null"), "only an object's metadata"),
        ("secret/s", yaml("metadata: {labels: {app: b}}"), "only labels"),
        ("secret/s", yaml("metadata: {labels: null}"), "only labels"),
        ("secret/s", yaml("metadata: {annotations: {other: b}}"), "only annotations"),
        (&ns.target(), yaml("metadata: {labels: {pod-security.kubernetes.io/enforce: privileged}}"), "only labels"),
    ] {
        assert_refused(&orderly.try_patch(target, patch), words);
    }
    let new_binding = merged(itself, "roleRef: {kind: ClusterRole, name: cluster-admin}");
    assert_refused(&orderly.try_make_with("rolebinding/new", new_binding), "forbidden");
    assert_refused(
        &orderly.request("GET", &format!("{}?command=id&stdout=true", ns.path("pod/p/exec")), &Value::Null),
        "may not connect",
    );

    let (system, target) = (ns.within("kube-system"), unique("configmap/precious"));
    system.make(&target);
    assert_refused(&orderly.within("kube-system").try_delete(&target), "system namespace");
    assert_refused(
        &orderly
            .within("kube-system")
            .try_patch(&target, "metadata: {finalizers: [a.io/b], annotations: {orderly.dev/held-for: '{}'}}"),
        "system namespace",
    );
    system.delete(&target);

    let own = json!({"ownerReferences": [owner.reference()], "finalizers": [], "labels": {"orderly.dev/x": "y"}, "annotations": {"orderly.dev/x": "y"}});
    orderly.patch("secret/s", json!({"metadata": own}));
    orderly.delete("secret/s");
    ns.patch("pod/p", "metadata: {labels: {anyone: else}}");
}

/// Kubernetes applies no admission policy to admission policies, so only RBAC can protect this one.
#[test]
fn it_can_remove_its_policy_unless_that_group_is_not_writable() {
    let cluster = Setup::default().helm("--set confine=true").start();
    let remove =
        || as_orderly(&cluster, "").try_delete_with("validatingadmissionpolicybinding/orderly", "dryRun: [All]");
    remove().ok();

    let values =
        scratch_file("values.yaml", "{confine: true, rbac: {writableGroups: ['', apps, batch, test.orderly.dev]}}");
    cluster.chart(&format!("upgrade -f '{values}'")).ok();
    cluster.route_service();
    eventually("it may not", || remove().code == 403);
    let ns = draining_namespace(&cluster);
    ns.patch("widget/stuck", "metadata: {finalizers: null}");
    ns.wait_deleted();
}

#[test]
fn in_a_read_only_trial_it_reports_and_has_no_right_to_change_anything() {
    let cluster = Setup::default().helm("--set readOnly=true --set presets.helm-hooks.enabled=true").start();
    let ns = cluster.namespace("trial");
    let rule = ns.rule(merged(widget_rule(), "{mode: Deny, failurePolicy: Fail, collect: {neverOwnedFor: 1s}}"));
    ns.make("widget/a");
    let before = ["secret/a", "secret/stray"].map(|target| ns.make(target));
    ns.wait_for(&format!("ownershiprule/{rule}"), |rule| {
        rule["status"]["owned"] == 1 && rule["status"]["ownerless"] == 1
    });
    assert_eq!(ns.list("secret"), before);
    assert!(before[0].owners().is_empty() && !cluster.exists("mutatingwebhookconfiguration/orderly"));
    assert!(cluster.orderly("doctor").ok().contains("read-only"));

    let orderly = as_orderly(&cluster, &ns.name);
    for target in
        ["secret/a", "widget/a", &ns.target(), "validatingadmissionpolicybinding/orderly", "clusterrole/orderly"]
    {
        assert_refused(&orderly.try_delete(target), "cannot delete");
        assert_refused(&orderly.try_patch(target, "metadata: {labels: {orderly.dev/x: y}}"), "cannot patch");
    }
    assert_refused(&orderly.try_make("mutatingwebhookconfiguration/orderly"), "cannot create");
    let role = cluster.get("clusterrole/orderly")["rules"].to_string();
    assert!(
        ["delete", "impersonate", "bind", "escalate"].iter().all(|verb| !role.contains(&format!("\"{verb}\""))),
        "{role}"
    );

    ns.finalized("widget/stuck");
    assert!(ns.try_delete_namespace().warnings().concat().contains("Widget"));
    assert!(!ns.is_active() && cluster.names("teardown").is_empty());
    assert!(!cluster.log().contains("forbidden"), "{}", cluster.log());
}

#[test]
fn a_review_from_a_refused_network_starts_no_drain() {
    let cluster = Setup::default().helm("--set refuseFrom={192.0.2.0/24,2001:db8::/32}").start();
    draining_namespace(&cluster);
    cluster.kill();

    // Here the API server itself calls from the refused network.
    cluster.add_replica("--refuse-from=127.0.0.0/8");
    let ns = cluster.namespace("refused");
    ns.rule(widget_rule());
    ns.make("widget/a");
    assert_eq!(ns.make("secret/a").owners(), ["Widget/a"], "a route with no side effect still answers");
    ns.finalized("widget/stuck");
    ns.try_delete_namespace().ok();
    assert!(!ns.is_active() && cluster.log().contains("--refuse-from"));
    cluster.orderly("doctor").fails(1, "got no answer");
}
