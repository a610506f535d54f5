//! Which namespaces Orderly drains.

use super::steps::*;
use crate::support::*;

fn drainable(cluster: &Api, choice: Option<&str>) -> Namespace {
    let labels = json!({"metadata": {"labels": {"orderly.dev/teardown": choice}}});
    let ns = cluster.namespace("reach");
    ns.patch(&ns.target(), labels);
    ns.finalized("widget/a");
    ns
}

/// Returns the warnings.
#[track_caller]
fn assert_left_to_kubernetes(ns: &Namespace) -> String {
    let reply = ns.delete_once();
    assert!(reply.ok().is_deleting() && !ns.exists(&ns.teardown()));
    reply.warnings().join("\n")
}

#[test]
fn a_namespace_labelled_skip_is_exempt() {
    assert_eq!(assert_left_to_kubernetes(&drainable(shared(), Some("skip"))), "");
}

#[test]
fn opt_in_takes_labelled_namespaces_observe_only_warns_and_the_system_is_exempt() {
    let cluster = private();
    for name in ["kube-node-lease", SYSTEM_NAMESPACE] {
        let ns = cluster.existing_namespace(name);
        ns.finalized("widget/a");
        assert_eq!(ns.preview(), "", "{name}");
    }
    assert_mentions(&drainable(&cluster, None).preview(), &["Widget"]);

    cluster.replica().terminate();
    cluster.add_replica("--teardown=opt-in");
    assert_left_to_kubernetes(&drainable(&cluster, None));
    drainable(&cluster, Some("enabled")).assert_drains_in_order(&[&["widget/a"]]);

    cluster.replica().terminate();
    cluster.add_replica("--teardown=observe");
    for choice in [None, Some("enabled")] {
        assert_mentions(&assert_left_to_kubernetes(&drainable(&cluster, choice)), &["Widget"]);
    }
}
