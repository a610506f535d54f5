//! The chart's narrower rights are enough, and are narrower.

use super::widget_rule;
use crate::support::*;

const LISTED: &str = "
rbac:
  scope: listed
  matched: [{apiGroups: [''], resources: [secrets]}]
  owners: [{apiGroups: [test.orderly.dev], resources: [widgets]}]
";

fn may(cluster: &Api, verb: &str, group: &str, resource: &str) -> bool {
    let review = json!({
        "apiVersion": "authorization.k8s.io/v1",
        "kind": "SubjectAccessReview",
        "spec": {
            "user": "system:serviceaccount:orderly-system:orderly",
            "resourceAttributes": {"namespace": "default", "verb": verb, "group": group, "resource": resource},
        },
    });
    cluster.create(review)["status"]["allowed"] == true
}

fn assert_narrow(cluster: &Api) {
    assert!(may(cluster, "delete", "", "secrets"));
    for (verb, group, resource) in [
        ("impersonate", "", "users"),
        ("impersonate", "", "groups"),
        ("impersonate", "", "serviceaccounts"),
        ("impersonate", "authentication.k8s.io", "uids"),
        ("delete", "", "namespaces"),
        ("delete", "test.orderly.dev", "widgets"),
        ("patch", "apps", "deployments"),
        ("get", "", "configmaps"),
        ("create", "orderly.dev", "teardowns"),
    ] {
        assert!(!may(cluster, verb, group, resource), "{verb} {resource}");
    }
}

#[test]
fn listed_rights_are_enough_with_teardown_off_or_observing() {
    let values = format!("-f '{}'", scratch_file("values.yaml", LISTED));
    let setup = Setup::default().flags("--shutdown-delay=0s --log-level=trace");
    let cluster = setup.helm(&format!("{values} --set teardown=off")).start();
    assert_narrow(&cluster);
    assert!(!may(&cluster, "list", "", "configmaps"));

    let ns = cluster.namespace("listed");
    ns.rule(merged(widget_rule(), "{match: {name: '[a-z]'}, collect: {neverOwnedFor: 2s}}"));
    ns.make("widget/a");
    assert_eq!(ns.make("secret/a").owners(), ["Widget/a"]);
    ns.make("secret/b");
    ns.make("widget/b");
    ns.make("secret/c");
    ns.wait_for("secret/b", |secret| secret.owners() == ["Widget/b"]);
    ns.wait_gone("secret/c");
    eventually("the collection is on record", || !ns.events("Collected").is_empty());
    ns.finalized("gadget/stuck");
    let reply = ns.try_delete_with(&ns.target(), "dryRun: [All]");
    assert!(reply.is_ok() && reply.warnings().is_empty(), "{reply}");
    cluster.replica().terminate().ok();

    cluster.chart(&format!("upgrade {values} --set teardown=observe")).ok();
    cluster.route_service();
    cluster.add_replica("");
    assert_narrow(&cluster);
    eventually("a DELETE is told what it would strand", || {
        let warnings = ns.try_delete_with(&ns.target(), "dryRun: [All]").warnings().join("\n");
        if warnings.contains("Gadget") { Ok(()) } else { Err(warnings) }
    });
    ns.try_delete_namespace().ok();
    assert!(!ns.is_active());
    assert_eq!(cluster.names("teardown"), [""; 0]);

    let log = cluster.log();
    let refused: Vec<_> = log.lines().filter(|line| line.contains("forbidden") || line.contains("\"ERROR\"")).collect();
    assert_eq!(refused, [""; 0]);

    let linked = cluster.namespace("linked");
    linked.rule(widget_rule());
    linked.make("widget/a");
    assert_eq!(linked.make("secret/a").owners(), ["Widget/a"]);
    cluster.uninstall();
    assert_eq!(linked.get("secret/a").owners().len(), 0);
}
