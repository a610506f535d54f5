//! The chart, with real Helm.

use super::{CONFIGURATIONS, draining_namespace, widget_rule};
use crate::support::*;

const REVISION: &str = "orderly.dev/schema-revision";
const SPEC_FIELDS: &str = "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties";

fn template(values: &str) -> Run {
    let helm =
        tool(Tool::Helm, "template orderly --kube-version 1.30.0 --set image.repository=example.invalid/orderly");
    helm.arg(repository("manifests/chart")).line(values)
}

#[test]
fn collect_in_the_values_changes_a_presets_rules_field_by_field() {
    let values = "presets: {awx: {enabled: true, collect: {neverOwnedFor: '', saveFor: 7d, maxPerHour: 2000000}}, \
                  cert-manager: {enabled: true, collect: {saveFor: 1d12h}}}";
    let rendered = template("--show-only templates/presets.yaml -f").arg(scratch_file("values.yaml", values)).ok();
    let collect: Value = rendered.as_str().documents().iter().map(|rule| rule["spec"]["collect"].clone()).collect();
    assert_eq!(collect, yaml("[{ownerGoneFor: 720h, saveFor: 7d, maxPerHour: 2000000}, {saveFor: 1d12h}]"));
    orderly("check -").stdin(rendered).ok();

    template("--set presets.awx.enabled=true --set presets.awx.collect.saveFor=week").fails(1, "saveFor");
    template("--set presets.awx.enabled=true --set presets.awx.collect.safeFor=7d").fails(1, "safeFor");
    template("--set presets.hive.enabled=true --set presets.hive.collect.saveFor=7d").fails(1, "has no rule");
}

#[test]
fn install_upgrade_and_uninstall() {
    let cluster = Setup::default().helm("--set crds.upgrade=false").replicas(0).start();
    an_upgrade_brings_older_crds_up_to_date(&cluster);
    presets_come_and_go_with_their_values(&cluster);
    uninstalling_leaves_no_webhook_and_no_blocked_namespace(&cluster);
}

fn an_upgrade_brings_older_crds_up_to_date(cluster: &Installation) {
    let (older, newer) = ("crd/ownershiprules.orderly.dev", "crd/teardownpolicies.orderly.dev");
    let current = cluster.get(older);
    let mut versions = current.clone();
    versions.pointer_mut(SPEC_FIELDS).unwrap().as_object_mut().unwrap().remove("collect").unwrap();
    let spec = json!({"versions": versions["spec"]["versions"]});
    cluster.patch(older, json!({"metadata": {"annotations": {REVISION: "0"}}, "spec": spec}));
    cluster.patch(newer, json!({"metadata": {"annotations": {REVISION: "999"}}}));
    cluster.spawn_replica("").wait().fails(1, "orderly crds");

    cluster.chart("upgrade --set crds.upgrade=true").ok();
    cluster.route_service();
    cluster.add_replica("");

    let upgraded = cluster.get(older);
    assert_eq!(upgraded.annotation(REVISION), current.annotation(REVISION));
    assert_eq!(upgraded["spec"], current["spec"]);
    assert_eq!(cluster.get(newer).annotation(REVISION), "999", "an old replica takes nothing back");
}

fn presets_come_and_go_with_their_values(cluster: &Installation) {
    let registered = || CONFIGURATIONS.map(|target| cluster.get(target)["metadata"]["generation"].take());
    let before = registered();
    cluster.chart("upgrade --set presets.cert-manager.enabled=true --set presetMode=Report").ok();
    assert_eq!(cluster.wait_ready("ownershiprule/cert-manager")["spec"]["mode"], "Report");
    assert_eq!(registered(), before, "an upgrade leaves the server's entries alone");

    cluster.chart("upgrade --set presets.cert-manager.enabled=true --set presets.strimzi.enabled=true").ok();
    cluster.route_service();
    let ns = cluster.namespace("preset");
    ns.make_with("certificate/web", "spec: {secretName: tls}");
    let secret = merged(ns.object("secret/tls"), "metadata: {annotations: {cert-manager.io/certificate-name: web}}");
    eventually("the preset adopts", || ns.dry_create(&secret).ok().owners() == ["Certificate/web"]);
    assert_eq!(cluster.names("teardownpolicy"), ["strimzi"]);

    cluster.chart("upgrade --set presets.cert-manager.enabled=true").ok();
    cluster.route_service();
    assert_eq!(cluster.names("teardownpolicy"), [""; 0]);
}

fn uninstalling_leaves_no_webhook_and_no_blocked_namespace(cluster: &Installation) {
    let ns = draining_namespace(cluster);

    let [plain, linked] = ["plain", "linked"].map(|prefix| cluster.namespace(prefix));
    linked.rule(widget_rule());
    for ns in [&plain, &linked] {
        ns.make("widget/a");
        assert_eq!(ns.make("secret/a").owners().len(), usize::from(ns.has_rules()));
    }

    assert!(cluster.uninstall().contains("1 owner reference removed"));

    // It is stopped by its missing webhooks, or has lost its rights by then.
    eventually("the server would link it again", || cluster.log().contains("cannot reconcile an object"));
    for ns in [&plain, &linked] {
        ns.delete("widget/a");
        ns.flush_garbage();
        assert_eq!(ns.get("secret/a").owners().len(), 0);
    }

    // The server still runs. It tries to register again until it loses the Lease.
    let replica = cluster.replica();
    let failures = replica.failed_registrations();
    eventually("it has had its turn", || {
        replica.failed_registrations() > failures || replica.count("orderly_leader", "") == 0
    });
    assert_eq!(CONFIGURATIONS.map(|target| cluster.exists(target)), [false, false]);
    cluster.kill();
    assert!(!cluster.exists("clusterrolebinding/orderly") && !cluster.exists("ownershiprule/cert-manager"));
    assert!(cluster.exists(&ns.teardown()), "the record stays");
    cluster.wait_webhooks();
    ns.try_delete_namespace().ok();
    assert!(!ns.is_active());
}

#[test]
fn wrong_values_are_refused() {
    for (values, complaint) in [
        ("--set teardwon=all", "teardwon"),
        ("--set teardown=sometimes", "teardown"),
        ("--set presets.nonesuch.enabled=true", "no such preset; the chart has: akv2k8s"),
        ("--set rbac.scope=listed", "needs teardown=off or teardown=observe"),
    ] {
        template(values).fails(1, complaint);
    }
}

#[test]
fn optional_objects_appear_only_when_asked_for_and_the_same_each_time() {
    let values = "--set networkPolicy.enabled=true --set networkPolicy.webhookFrom[0].ipBlock.cidr=192.0.2.0/28
        --set networkPolicy.metricsFrom[0].ipBlock.cidr=192.0.2.16/28
        --set monitoring.serviceMonitor.enabled=true --set monitoring.prometheusRule.enabled=true
        --set monitoring.dashboard.enabled=true --set tls.mode=cert-manager";
    let (plain, full) = (template("").ok(), template(values).ok());
    for kind in ["NetworkPolicy", "ServiceMonitor", "PrometheusRule", "ConfigMap", "Issuer", "Certificate"] {
        let has = |rendered: &str| rendered.documents().iter().any(|object| object["kind"] == kind);
        assert!(!has(&plain) && has(&full), "{kind}");
    }
    assert_eq!(template(values).ok(), full);
    assert!(plain.contains("pre-delete") && !template("--set keepReferences=true").ok().contains("pre-delete"));
}
