//! What a drain does by itself when it has waited too long.

use super::steps::*;
use crate::support::*;

#[test]
fn after_hand_over_after_kubernetes_gets_the_rest_and_the_record_says_so() {
    let ns = shared().namespace("deadline");
    let skip_ahead = ns.slow_clock(&["handOverAfter"]);
    ns.finalized("widget/stuck");

    ns.start_teardown();

    ns.wait_deleting("widget/stuck");
    ns.assert_spared(&[]);
    skip_ahead();
    ns.wait_released();
    assert_eq!(ns.get("widget/stuck").finalizers(), [FINALIZER]);
    ns.clean_up("widget/stuck");
    assert_eq!(ns.wait_phase("CompletedWithResidue")["status"]["unfinished"], 1);
}

#[test]
fn a_stale_finalizer_is_abandoned_on_the_record_and_others_stay() {
    const STALE: &str = "retired.example.com/cleanup";
    let ns = shared().namespace("stale");
    let policy = ns.policy(format!("staleFinalizers: [{STALE}]"));
    let skip_ahead = ns.slow_clock(&["blockedAfter"]);
    ns.make_with("widget/old", with_finalizers(&[STALE, FINALIZER]));

    ns.start_teardown();

    ns.wait_deleting("widget/old");
    ns.wait_reconciled();
    assert_eq!(ns.get("widget/old").finalizers(), [STALE, FINALIZER], "it stays until it blocks");
    skip_ahead();
    ns.wait_for("widget/old", |widget| widget.finalizers() == [FINALIZER]);
    let abandoned = ns.get(&ns.teardown())["status"]["abandoned"][0].take();
    assert_eq!((abandoned.text("/name"), &abandoned["finalizers"]), ("old", &json!([STALE])));
    assert_mentions(abandoned.text("/by"), &[&policy]);
    ns.clean_up("widget/old");
    ns.wait_phase("CompletedWithResidue");
}

#[test]
fn of_the_times_that_policies_set_the_longest_wins() {
    let ns = shared().namespace("longest");
    ns.policy("{blockedAfter: 1s, evictAfter: 1s, handOverAfter: 1s}");
    ns.policy("{blockedAfter: 1h, evictAfter: 1h, handOverAfter: 1h}");
    ns.finalized("widget/slow");

    ns.start_teardown();

    ns.wait_deleting("widget/slow");
    let is_patient = || {
        let teardown = ns.get(&ns.teardown());
        ns.is_active() && teardown.phase() == "Draining" && teardown["status"]["evictedAt"].is_null()
    };
    consistently(secs(2), "the shorter times pass", is_patient);
    ns.wait_reconciled();
    assert!(is_patient());
}
