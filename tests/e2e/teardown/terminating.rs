//! Namespaces that went Terminating without Orderly.

use super::steps::*;
use crate::support::*;

/// Its Pod has a finalizer, which is not a reason to drain, so the DELETE is let through.
fn stuck_namespace(prefix: &str) -> Namespace {
    let ns = impatient_namespace(prefix);
    ns.finalized("pod/stuck");
    ns.delete_once().ok();
    ns
}

fn finalize(ns: &Namespace) -> Reply {
    let emptied = merged(ns.get(&ns.target()), "{metadata: {resourceVersion: null}, spec: {finalizers: []}}");
    ns.request("PUT", &ns.path(&format!("{}/finalize", ns.target())), &emptied)
}

#[test]
fn one_that_stays_stuck_gets_a_teardown_and_can_be_abandoned() {
    let ns = stuck_namespace("missed");

    assert_eq!(ns.wait_blocked("Pod/stuck", "")["finalizers"], json!([FINALIZER]));
    assert!(ns.get(&ns.teardown())["spec"]["requester"].is_null());
    ns.orderly(format!("abandon {ns} --reason test --yes")).ok();

    assert_eq!(listed(&ns.wait_phase("CompletedWithResidue"), "abandoned"), ["Pod/stuck"]);
    assert!(!ns.exists(&ns.target()));
}

#[test]
fn a_manual_finalize_that_would_strand_objects_warns_and_is_not_reported_as_clean() {
    let ns = stuck_namespace("finalize");
    ns.wait_blocked("Pod/stuck", "");

    let reply = finalize(&ns);

    reply.ok();
    assert_mentions(&reply.warnings().join("\n"), &["orderly abandon"]);
    assert!(ns.wait_phase("CompletedWithResidue")["status"]["unfinished"].as_u64() >= Some(1));
}

#[test]
fn objects_stranded_right_after_a_drain_are_on_the_record_too() {
    let ns = shared().namespace("hasty");
    ns.finalized("pod/stuck");
    ns.finalized("widget/a");
    ns.assert_drains_in_order(&[&["widget/a"]]);
    ns.wait_for(&ns.teardown(), |teardown| {
        teardown.phase() == "Terminating" && listed(teardown, "deleting").is_empty()
    });

    finalize(&ns).ok();

    ns.wait_phase("CompletedWithResidue");
    let is_its_end = |line: &str| line.contains(&format!("\"{ns}\"")) && line.contains("\"Completed\"");
    eventually("its end is logged", || shared().log().lines().any(is_its_end));
}
