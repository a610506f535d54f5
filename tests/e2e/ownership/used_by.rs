//! The `usedBy` owner: an object lives while anything names it.

use super::kit::*;
use crate::support::*;

const USED_BY: &str = "{usedBy: {}}";

#[test]
fn a_secret_lives_as_long_as_whatever_names_it() {
    let ns = shared().namespace("used");
    let rule = ns.rule(secrets(&[USED_BY], EAGER));
    let template = |secret| json!({"template": {"spec": mounting(secret)}});
    let container = |more: &str| merged(yaml("{name: main, image: example.invalid/pause}"), more);
    let pod = |spec: Value| json!({"spec": spec});
    let users = [
        ("pod/volume", pod(mounting("volume"))),
        ("pod/pull", yaml("spec: {imagePullSecrets: [{name: pull}]}")),
        ("pod/init", pod(json!({"initContainers": [container("{name: init, envFrom: [{secretRef: {name: init}}]}")]}))),
        (
            "pod/env",
            pod(json!({"containers": [container("env: [{name: A, valueFrom: {secretKeyRef: {name: env, key: a}}}]")]})),
        ),
        ("pod/projected", yaml("spec: {volumes: [{name: v, projected: {sources: [{secret: {name: projected}}]}}]}")),
        ("deployment/idle", json!({"spec": merged(template("idle"), "replicas: 0")})),
        ("cronjob/yearly", json!({"spec": {"jobTemplate": {"spec": template("yearly")}}})),
        ("daemonset/nodes", json!({"spec": template("nodes")})),
        ("controllerrevision/revision", json!({"revision": 1, "data": {"spec": template("revision")}})),
        ("serviceaccount/account", yaml("imagePullSecrets: [{name: account}]")),
        (
            "ingress/site",
            yaml("spec: {defaultBackend: {service: {name: s, port: {number: 80}}}, tls: [{secretName: site}]}"),
        ),
    ];
    let secret_of = |user: &str| format!("secret/{}", user.split_once('/').unwrap().1);
    for (user, fields) in &users {
        ns.make_with(user, fields);
        ns.make(&secret_of(user));
    }
    // Neither a ConfigMap of its name nor a Pod elsewhere is a use.
    ns.make_with("pod/other-kind", "spec: {volumes: [{name: v, configMap: {name: control}}]}");
    shared().namespace("elsewhere").make_with("pod/p", pod(mounting("control")));

    ns.collect_control("secret/control");
    for (user, _) in &users {
        ns.wait_tracked(&secret_of(user));
    }
    ns.wait_counts(&rule, &format!("{{owned: {}, collected: 1}}", users.len()));

    for (user, _) in &users {
        ns.delete(user);
    }
    eventually("all are collected", || ns.names("secret").is_empty());
}

#[test]
fn custom_resources_are_searched_before_a_deletion() {
    let ns = shared().namespace("searched");
    ns.rule(secrets(&[USED_BY], EAGER));
    ns.make_with("widget/w", "spec: {backends: [{auth: {anyFieldName: credentials}}]}");
    ns.make("secret/credentials");

    ns.collect_control("secret/control");
    ns.wait_tracked("secret/credentials");
    ns.wait_found("secret/credentials", "owned", "Widget/w");
}

#[test]
fn kustomize_config_maps_stay_while_an_old_replica_set_names_them() {
    let ns = shared().namespace("kustomize");
    ns.rule(secrets(
        &[USED_BY],
        &format!("{{match: {{kinds: [{{apiVersion: v1, kind: ConfigMap}}], name: '.+-[a-z0-9]{{10}}'}}, {EAGER}}}"),
    ));
    let [first, second, third] = ["app-2f7c9hk4tb", "app-5g8m6dc2hf", "app-9tk4b7m5gc"];
    let roll_out = |name: &str| {
        let template = json!({"spec": {"volumes": [{"name": "config", "configMap": {"name": name}}]}});
        let spec = json!({"replicas": 0, "revisionHistoryLimit": 1, "template": template});
        ns.apply(merged(ns.object("deployment/app"), json!({"spec": spec})));
        eventually("its ReplicaSet exists", || json!(ns.list("replicaset")).to_string().contains(name));
        ns.make(&format!("configmap/{name}"));
    };
    roll_out(first);
    roll_out(second);

    ns.collect_control("configmap/app-0000000000");
    ns.wait_found(&format!("configmap/{first}"), "owned", "ReplicaSet/app-");

    roll_out(third);
    ns.wait_gone(&format!("configmap/{first}"));
    assert_eq!(ns.names("configmap"), [second, third, "kube-root-ca.crt"]);
}

#[test]
fn users_outside_the_namespace_count() {
    let (ns, other) = (shared().namespace("used-afar"), shared().namespace("afar"));
    ns.rule(secrets(&[USED_BY], EAGER));
    let reference = |name: &str| json!({"name": name, "namespace": ns.name});
    let csi = json!({"driver": "example.com", "volumeHandle": "h", "nodeStageSecretRef": reference("by-volume")});
    let volume = json!({"accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1Mi"}, "csi": csi, "claimRef": reference("control")});
    ns.make_with(&format!("persistentvolume/{ns}"), json!({"spec": volume}));
    let parameters = json!({
        "csi.storage.k8s.io/provisioner-secret-name": "by-class",
        "csi.storage.k8s.io/provisioner-secret-namespace": ns.name,
    });
    ns.make_with(&format!("storageclass/{ns}"), json!({"provisioner": "example.com", "parameters": parameters}));
    ns.make_with(&format!("clusterwidget/{ns}"), "spec: {privateKeySecretRef: {name: by-cluster-scoped}}");
    other.make_with("widget/w", json!({"spec": {"refs": [reference("by-reference")], "secretName": "control"}}));
    let names = ["by-class", "by-cluster-scoped", "by-reference", "by-volume"];
    for name in names {
        ns.make(&format!("secret/{name}"));
    }

    ns.collect_control("secret/control");

    for name in names {
        ns.wait_tracked(&format!("secret/{name}"));
    }
    ns.wait_explained("secret/by-reference", &format!("Widget/w in {other}"));

    other.delete("widget/w");
    ns.wait_gone("secret/by-reference");
}

#[test]
fn what_a_live_helm_release_installed_is_in_use() {
    let ns = shared().namespace("installed");
    ns.rule(secrets(&[USED_BY], EAGER));
    ns.helm("install app --set name=web").arg(repository("tests/e2e/ownership/renaming-chart")).ok();
    let annotations = json!({"meta.helm.sh/release-name": "gone", "meta.helm.sh/release-namespace": ns.name});
    ns.make_with("secret/leftover", json!({"metadata": {"annotations": annotations}}));

    ns.wait_gone("secret/leftover");

    ns.wait_tracked("secret/db");
    ns.wait_found("secret/db", "owned", "release app");
}

#[test]
fn no_clock_runs_while_only_a_custom_resource_uses_the_object() {
    let ns = shared().namespace("searched-first");
    ns.rule(secrets(&[USED_BY], "collect: {neverOwnedFor: 1h}"));
    ns.make_with("widget/w", "spec: {secretName: credentials}");
    ns.make("secret/credentials");
    ns.wait_tracked("secret/credentials");
}

#[test]
fn a_live_helm_release_counts_as_a_user_when_a_referenced_owner_goes() {
    let ns = shared().namespace("linked-and-released");
    ns.rule(secrets(&[WIDGET, USED_BY], PROMPT));
    ns.make_with("configmap/app.v1", "metadata: {labels: {owner: helm, name: app, version: '1', status: deployed}}");
    for release in ["app", "gone"] {
        ns.make(&format!("widget/{release}"));
        let installed = json!({"metadata": {"annotations": {"meta.helm.sh/release-name": release}}});
        assert_eq!(ns.make_with(&format!("secret/{release}"), installed).owners().len(), 1);
        ns.delete(&format!("widget/{release}"));
    }
    ns.wait_gone("secret/gone");
    ns.wait_tracked("secret/app");
}
