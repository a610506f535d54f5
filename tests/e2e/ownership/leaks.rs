//! `orderly audit` with no rule and no server.

use super::kit::*;
use crate::support::*;

const HOSTILE: &str = "<script>alert(1)</script><img src=//example.invalid/x>";

fn family<'a>(report: &'a Value, name: &str) -> &'a Value {
    let found = report.items("/families").iter().find(|family| family["name"] == name);
    found.unwrap_or_else(|| panic!("{name} in {:#}", report["families"]))
}

fn plant(ns: &Namespace) {
    for (index, end) in ["x7k2p", "bq9zt", "m4wvd", "zz5kf", "c8hjn", "t6rrs", "w2ppl"].iter().enumerate() {
        let run = format!("build-{end}");
        let fields = json!({"metadata": {"labels": {"example.com/run": run}}, "stringData": {"token": "MARKER"}});
        ns.make_with(&format!("secret/git-auth-{}", end.chars().rev().collect::<String>()), fields);
        if index < 3 {
            ns.make(&format!("widget/{run}"));
        }
    }
    for hash in ["2bc4df5ghk", "6mt7bc8df9", "g2h4k5m6t7", "b8c9d2f4g5"] {
        ns.make(&format!("configmap/web-config-{hash}"));
        let helm =
            "metadata: {labels: {app.kubernetes.io/managed-by: Helm}, annotations: {meta.helm.sh/release-name: r}}";
        ns.make_with(&format!("configmap/helm-{hash}"), helm);
        ns.make_with(&format!("configmap/flux-{hash}"), "metadata: {labels: {kustomize.toolkit.fluxcd.io/name: apps}}");
        ns.try_apply_as("argocd-controller", merged(ns.object(&format!("configmap/argo-{hash}")), "data: {a: b}")).ok();
    }
    ns.make_with("pod/web", "spec: {volumes: [{name: v, configMap: {name: web-config-2bc4df5ghk}}]}");
    ns.make_with("secret/old-tls", "metadata: {annotations: {cert-manager.io/certificate-name: old}}");
    ns.make("secret/by-hand");
}

#[test]
fn a_reader_finds_the_leaks_and_what_is_stuck() {
    let cluster = Cluster::start();
    let (ns, stuck) = (cluster.namespace("shop"), cluster.namespace("stuck"));
    cluster.within("").grant("reader", "list,get", "*");
    let audit = |flags: &str| cluster.as_user("reader").orderly(format!("audit {flags}"));
    assert!(audit("--fail-on stuck,ownerless,dangling").ok().contains("No family of likely leaks"));
    plant(&ns);
    stuck.finalized("widget/bucket");
    stuck.patch(
        "widget/bucket/status",
        json!({"status": {"conditions": [{"type": "Ready", "status": "False", "message": HOSTILE}]}}),
    );
    stuck.try_delete_namespace().ok();
    stuck.wait_for("widget/bucket", Object::is_deleting);

    let report = audit("-o json").json();
    let found: Vec<_> =
        report.items("/families").iter().map(|row| json!([row["name"], row["count"], row["reason"]])).collect();
    let expected =
        "[[widget-secrets, 4, ownerGone], [web-config-configmaps, 3, unused], [cert-manager-secrets, 1, ownerGone]]";
    assert_eq!(Value::from(found), yaml(expected));
    assert_eq!(family(&report, "cert-manager-secrets")["preset"], "cert-manager");
    assert!(family(&report, "widget-secrets")["oldest"].is_string());
    for row in report.items("/families") {
        let next = cluster.as_user("reader").orderly(row.text("/next").strip_prefix("orderly ").unwrap()).ok();
        assert_eq!(next.matches("kind: OwnershipRule").count(), usize::from(row["preset"].is_null()), "{next}");
    }
    assert_eq!(report["stuck"], json!([]), "two minutes have not passed");

    let text = audit("--stuck-after 0s").ok();
    let has_line = |words: &[&str]| text.lines().any(|line| words.iter().all(|word| line.contains(word)));
    assert!(has_line(&["widget-secrets: 4 Secrets, owner gone"]) && has_line(&["3 ConfigMaps, unused"]), "{text}");
    assert!(has_line(&[&format!("Namespace/{stuck}"), "waits for Widget/bucket"]), "{text}");
    assert!(has_line(&["Widget/bucket", FINALIZER, HOSTILE]), "{text}");

    audit("--fail-on stuck,dangling").ok();
    audit("--fail-on stuck --stuck-after 0s").fails(5, "found 2 stuck deletions");
    audit("--fail-on ownerless").fails(5, "found 8 ownerless objects");
    audit("--fail-on leaks").fails(2, "possible values");
    let lost = json!({"apiVersion": "lost.test.orderly.dev/v1", "kind": "Lost", "name": "l", "uid": "1"});
    ns.make_with("configmap/dangling", json!({"metadata": {"ownerReferences": [lost]}}));
    assert!(audit("--fail-on dangling -o json").fails(5, "1 dangling reference").stdout.starts_with('{'));

    let page = audit("--stuck-after 0s -o html").ok();
    assert_eq!(page.matches("<svg").count(), 3);
    assert!(
        page.contains("&lt;script&gt;alert(1)")
            && page.contains("widget-secrets")
            && page.contains("default-src 'none'")
    );
    for absent in ["<script", "<img", "<link", "href", "url(", "@import", "MARKER", "TUFSS0VS"] {
        assert!(!page.contains(absent), "{absent}");
    }

    let list = audit("web-config-configmaps -o yaml").ok();
    cluster.orderly("delete -f - --yes").stdin(list).ok();
    assert_eq!(ns.names("configmap").iter().filter(|name| name.starts_with("web-config")).count(), 1);

    // One who may not see Pods or Widgets is told so, and is told of no leak that rests on them.
    ns.grant("tenant", "list,get", "secrets,configmaps");
    let partial = ns.as_user("tenant").orderly(format!("audit -n {ns} -o json")).json();
    assert_eq!(partial["families"], json!([]));
    assert!(partial.items("/unlisted").iter().any(|kind| kind["resource"] == "pods"));
}

#[test]
fn what_a_rule_covers_is_in_no_family() {
    let ns = shared().namespace("covered");
    plant(&ns);
    let owner = WIDGET.replace("$(name)", "'$(label:example.com/run)'");
    ns.rule(merged(secrets(&[&owner], "mode: Report"), "match: {name: git-auth-.+}"));

    let report = ns.orderly(format!("audit -n {ns} -o json")).json();
    let names: Vec<_> = report.items("/families").iter().map(|row| row.text("/name")).collect();
    assert_eq!(names, ["web-config-configmaps", "cert-manager-secrets"]);
    ns.orderly(format!("audit -n {ns} --fail-on ownerless")).fails(5, "found 8 ownerless objects");
}
