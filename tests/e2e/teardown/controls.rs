//! `protect`, `required` and `startAfter`.

use super::steps::*;
use crate::support::*;

pub const PROTECTED: &str = "metadata: {annotations: {orderly.dev/protect: holds the ledger}}";

/// Runs the command that follows these words in a refusal.
pub fn follow(ns: &Namespace, message: &str, words: &str) {
    let command = message.split_once(&format!("{words}: kubectl ")).expect(words).1;
    ns.kubectl(command.split(". ").next().unwrap().trim()).ok();
}

fn required_namespace(api: &Api) -> Namespace {
    api.namespace_named(&unique("required"), "metadata: {labels: {orderly.dev/teardown: required}}")
}

#[test]
fn a_protected_namespace_refuses_its_delete_and_says_how_to_lift_that() {
    for ns in [shared().namespace("protected"), plain_namespace(shared(), "protected")] {
        ns.patch(&ns.target(), PROTECTED);
        ns.finalized("widget/a");

        let message = ns.delete_once().refused(403, "holds the ledger");

        ns.try_delete_with(&ns.target(), "dryRun: [All]").refused(403, "holds the ledger");
        ns.assert_spared(&["widget/a"]);
        follow(&ns, &message, "To lift that");
        ns.preview();
    }
}

#[test]
fn any_object_can_protect_its_namespace_and_an_administrator_can_override_that() {
    for (target, way_out) in
        [("persistentvolumeclaim/data", "To lift that"), ("secret/data", "To override every object")]
    {
        let ns = shared().namespace("protected");
        ns.make_with(target, PROTECTED);
        ns.finalized("widget/a");

        let message = ns.delete_once().refused(403, "holds the ledger");

        assert_mentions(&message.to_lowercase(), &[target]);
        ns.assert_spared(&["widget/a", target]);
        assert!(!ns.exists(&ns.teardown()));
        follow(&ns, &message, way_out);
        let _operator = ns.operator("widget", |_, _| Ok(()));
        ns.delete_once().ok();
    }
}

#[test]
fn a_required_namespace_goes_only_after_a_drain_even_with_orderly_dead() {
    let cluster = Setup::default().helm("--set teardown=opt-in").start();
    let [empty, full, protected, orphaned] = [(); 4].map(|()| required_namespace(&cluster));
    full.finalized("widget/a");
    protected.make_with("configmap/a", PROTECTED);
    let operator = full.operator("widget", |api, _| api.try_token("default").check());
    let other = cluster.namespace("other");

    empty.delete_once().ok();
    full.delete_once().ok();
    assert_eq!(operator.cleaned(), ["Widget/a"]);
    let refused = protected.try_delete_namespace();
    assert!(!refused.is_ok());
    assert_mentions(&refused.warnings().concat(), &["holds the ledger"]);

    let secret = cluster.secret_path();
    cluster.kill();
    let message = orphaned.try_delete_namespace().refused(500, "required.orderly.dev");
    assert!(!message.contains(secret.rsplit('/').next().unwrap()));
    other.try_delete_namespace().ok();
    orphaned.patch(&orphaned.target(), "metadata: {labels: {orderly.dev/teardown: skip}}");
    orphaned.try_delete_namespace().ok();
}

#[test]
fn a_cancel_before_start_after_loses_nothing() {
    let ns = shared().namespace("second-thoughts");
    ns.policy("startAfter: 1h");
    ns.finalized("widget/a");
    ns.make("secret/a");

    ns.start_teardown();

    let teardown = ns.wait_for(&ns.teardown(), |teardown| teardown["status"]["startsAt"].is_string());
    assert_mentions(teardown.text("/status/message"), &["startAfter", &format!("orderly cancel {ns}")]);
    ns.assert_spared(&["widget/a", "secret/a"]);
    ns.orderly(format!("cancel {ns}")).ok();
    assert!(ns.wait_phase("Cancelled").items("/status/deleted").is_empty());
    ns.assert_spared(&["widget/a", "secret/a"]);
}

#[test]
fn start_after_delays_a_namespace_with_nothing_to_drain_too_and_then_it_goes() {
    for target in ["widget/a", "secret/a"] {
        let ns = shared().namespace("delayed");
        let skip_ahead = ns.slow_clock(&["startAfter"]);
        ns.make_with(target, with_finalizers(if target == "widget/a" { &[FINALIZER] } else { &[] }));
        let _operator = ns.operator("widget", |_, _| Ok(()));
        ns.start_teardown();
        ns.assert_spared(&[target]);

        skip_ahead();

        ns.wait_released();
    }
}
