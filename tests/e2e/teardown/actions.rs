//! Handing a drain over to Kubernetes, and cancelling one.

use super::steps::*;
use crate::support::*;

#[test]
fn handing_over_lets_the_namespace_go_terminating_and_leaves_a_record() {
    let ns = shared().namespace("hand-over");
    ns.finalized("widget/stuck");
    ns.finalized("secret/behind");
    ns.start_teardown();
    ns.wait_deleting("widget/stuck");

    ns.orderly(format!("hand-over {ns} --reason 'out of time'")).ok();

    ns.wait_released();
    ns.orderly(format!("cancel {ns}")).fails(1, "Terminating");
    ns.clean_up("widget/stuck");
    ns.clean_up("secret/behind");
    let teardown = ns.wait_phase("CompletedWithResidue");
    assert_eq!([teardown.text("/spec/actionBy"), teardown.text("/spec/actionReason")], ["admin", "out of time"]);
    assert_eq!(teardown["status"]["unfinished"], 2);
}

#[test]
fn cancelling_stops_the_drain_and_refuses_deletion_until_the_record_is_deleted() {
    let ns = shared().namespace("cancel");
    ns.finalized("widget/lost");
    ns.finalized("secret/saved");
    ns.start_teardown();
    ns.wait_deleting("widget/lost");

    let output = ns.orderly(format!("cancel {ns} --reason 'wrong namespace'")).ok();

    assert_mentions(&output, &["Widget: lost"]);
    ns.clean_up("widget/lost");
    let teardown = ns.wait_phase("Cancelled");
    assert_eq!(teardown["status"]["deleted"][0]["names"], json!(["lost"]));
    assert_eq!(teardown["spec"]["actionBy"], "admin");
    assert_mentions(&ns.orderly(format!("status {ns}")).ok(), &["Cancelled", "Widget: lost"]);
    ns.make("widget/lost");
    ns.assert_spared(&["secret/saved", "widget/lost"]);

    let reply = ns.try_delete_namespace();
    assert_mentions(&reply.denied(409), &[&format!("kubectl delete teardown {}", teardown.name())]);
    assert!(reply.json()["details"]["retryAfterSeconds"].is_null(), "{reply}");
    for action in [json!("HandOver"), Value::Null] {
        ns.try_patch(&ns.teardown(), json!({"spec": {"action": action}})).denied(400);
    }

    ns.delete(&ns.teardown());
    ns.wait_for(&ns.target(), |namespace| namespace.label(DRAINING).is_empty());
    ns.assert_drains_in_order(&[&["secret/saved"]]);
}

#[test]
fn cancelling_refuses_the_client_that_still_waits() {
    let ns = shared().namespace("waiting");
    ns.finalized("widget/slow");
    let kubectl = ns.kubectl(format!("delete namespace {ns}")).spawn();
    ns.wait_deleting("widget/slow");

    ns.patch(&ns.teardown(), "spec: {action: Cancel}");
    ns.clean_up("widget/slow");

    kubectl.wait().fails(1, "cancelled");
    ns.assert_spared(&[]);
}

#[test]
fn the_commands_need_a_teardown() {
    let ns = shared().namespace("idle");
    ns.finalized("widget/precious");

    for command in ["cancel", "hand-over", "abandon --reason test --yes"] {
        ns.orderly(format!("{command} {ns}")).fails(1, &ns.name);
    }

    ns.assert_spared(&["widget/precious"]);
}
