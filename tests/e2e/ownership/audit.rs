//! `orderly audit` says what is there and what rules would do, and changes nothing.

use super::kit::*;
use crate::support::*;

fn names(rows: &Value) -> Vec<&str> {
    rows.items("").iter().map(|row| row.text("/name")).collect()
}

#[track_caller]
fn row<'a>(rows: &'a Value, name: &str) -> &'a Value {
    rows.items("").iter().find(|row| row["name"] == name).unwrap_or_else(|| panic!("{name} in {rows:#}"))
}

#[test]
fn a_reader_tries_the_presets_on_a_cluster_that_has_never_seen_orderly() {
    let cluster = Cluster::start();
    let ns = cluster.namespace("trial");
    ns.make_with("certificate/ca", "spec: {secretName: ca}");
    for target in ["secret/akv2k8s-stray", "secret/akv2k8s-ci", "secret/akv2k8s-named", "secret/by-hand"] {
        ns.make(target);
    }
    ns.make_with(
        "secret/ca",
        "{metadata: {annotations: {cert-manager.io/certificate-name: ca}}, stringData: {key: MARKER}}",
    );
    ns.make_with("pod/p", json!({"spec": mounting("akv2k8s-ci")}));
    ns.make_with("widget/w", "spec: {secret: akv2k8s-named}");
    let lost = json!({"apiVersion": "lost.test.orderly.dev/v1", "kind": "Lost", "name": "l", "uid": "1"});
    ns.make_with("configmap/dangling", json!({"metadata": {"ownerReferences": [lost]}}));
    cluster.within("").grant("reader", "list,get", "*");
    let before = ns.list("secret");
    let audit = |user: &str, flags: &str| {
        cluster.as_user(user).orderly(format!("audit {flags} --rules")).arg(repository("manifests/presets"))
    };

    let report = audit("reader", "-o json").json();
    for (name, rule, state, action) in [
        ("ca", "cert-manager", "owned", "link"),
        ("akv2k8s-ci", "akv2k8s", "owned", "track"),
        ("akv2k8s-stray", "akv2k8s", "ownerless", "schedule"),
        ("akv2k8s-named", "akv2k8s", "owned", "track"),
    ] {
        let row = row(&report["objects"], name);
        assert_eq!([&row["rule"], &row["state"], &row["action"]], [rule, state, action], "{row}");
    }
    let summary = row(&report["rules"], "akv2k8s");
    assert_eq!(["owned", "ownerless", "adopt", "delete"].map(|count| &summary[count]), [2, 1, 2, 1]);
    assert_eq!(names(&report["unmatched"]), ["by-hand"]);
    assert_eq!(names(&report["danglingReferences"]), ["dangling"]);
    assert_eq!(report["unlisted"], json!([]));
    assert_eq!(names(&yaml(&audit("reader", "-o yaml").ok())["objects"]), names(&report["objects"]));

    let table = audit("reader", "").ok();
    let has_line = |words: &[&str]| table.lines().any(|line| words.iter().all(|word| line.contains(word)));
    assert!(has_line(&[&ns.name, "Secret/akv2k8s-stray", "1h"]), "{table}");
    assert!(has_line(&["Secret/akv2k8s-named", "Widget/w"]), "{table}");
    assert!(has_line(&["Secret/ca", "Certificate/ca"]) && has_line(&["ConfigMap/dangling", "Lost/l"]), "{table}");
    assert!(audit("reader", "--all").ok().contains("Secret/by-hand") && !table.contains("MARKER"));
    assert_eq!(ns.list("secret"), before);

    assert!(cluster.as_user("reader").orderly("audit").ok().contains("No rules are installed"));
    audit("nobody", "").fails(4, "forbidden");
    // What a user may not see is reported as such, and never as ownerless.
    ns.grant("tenant", "list,get", "secrets,namespaces");
    let partial = audit("tenant", &format!("-n {ns} -o json")).json();
    assert_eq!(row(&partial["objects"], "akv2k8s-ci")["state"], "unknown");
    assert!(partial.items("/unlisted").iter().any(|gap| gap["resource"] == "pods"), "{partial:#}");
}

#[test]
fn it_reports_on_installed_rules_and_on_what_a_deleted_one_left() {
    let ns = shared().namespace("audit");
    let deleted = ns.rule(secrets(&[GADGET], "{}"));
    let installed = ns.rule(merged(secrets(&[WIDGET], EAGER), "mode: Report"));
    for target in ["gadget/left", "secret/left", "secret/stray"] {
        ns.make(target);
    }
    ns.delete(&format!("ownershiprule/{deleted}"));

    let report = ns.orderly(format!("audit -n {ns} -o json")).json();
    assert_eq!(names(&report["leftByDeletedRules"]), ["left"]);
    assert_eq!(row(&report["objects"], "stray")["rule"], installed);
    assert_eq!(row(&report["rules"], &installed)["delete"], 1);
    assert!(report.items("/objects").iter().all(|row| row["namespace"] == ns.name));
    let table = ns.orderly(format!("audit -n {ns}")).ok();
    assert!(table.contains(&format!("orderly release --rule {deleted}")), "{table}");
}

#[test]
fn it_shows_progress_on_a_terminal_and_nowhere_else() {
    let ns = shared().namespace("progress");
    let shown = ns.orderly_on_a_terminal(&format!("audit -n {ns}")).ok();

    // The first object is always drawn. A quick scan ends before the bar has moved.
    assert!(shown.contains(" kinds; 1 object;") && shown.contains("Nothing was changed"), "{shown}");
    assert_eq!(ns.orderly(format!("audit -n {ns}")).output().stderr, "");
}
