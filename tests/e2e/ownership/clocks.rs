//! A time in which a rule was not watching is no evidence that an object was unused.

use jiff::{SignedDuration, Timestamp};

use super::kit::*;
use crate::support::*;

const PERIOD: SignedDuration = SignedDuration::from_secs(6);

/// Starts a clock, and has the Secret used past its deadline between `pause` and `resume`.
#[track_caller]
fn assert_full_period_follows(ns: &Namespace, pause: impl FnOnce(&str), resume: impl FnOnce(&str)) {
    let rule = ns.rule(secrets(&["{usedBy: {}}"], "collect: {ownerGoneFor: 6s}"));
    let user = json!({"spec": mounting("a")});
    ns.make_with("pod/first", &user);
    ns.make("secret/a");
    ns.wait_tracked("secret/a");
    ns.delete("pod/first");
    let since = ns.wait_clock("secret/a");

    pause(&rule);
    ns.make_with("pod/second", &user);
    eventually("the first deadline passes", || Timestamp::now() > since + PERIOD);
    let last_use = Timestamp::now();
    ns.delete("pod/second");
    resume(&rule);

    ns.wait_gone("secret/a");
    assert!(Timestamp::now() >= last_use + PERIOD, "went {:#} after its last use", Timestamp::now() - last_use);
}

#[test]
fn time_in_report_does_not_count() {
    let ns = shared().namespace("paused");
    assert_full_period_follows(
        &ns,
        |rule| ns.edit_rule(rule, "mode: Report"),
        |rule| ns.edit_rule(rule, "mode: Adopt"),
    );
}

#[test]
fn time_in_which_the_rule_was_deleted_does_not_count() {
    let ns = shared().namespace("retired");
    let delete = |rule: &str| {
        ns.delete(&format!("ownershiprule/{rule}"));
        // Once a later rule is ready, the leader has seen the deletion too.
        ns.rule(secrets(&[WIDGET], "match: {name: marker}"));
    };
    let apply = |rule: &str| {
        let spec = ns.confine(secrets(&["{usedBy: {}}"], "collect: {ownerGoneFor: 6s}"))["spec"].take();
        ns.install(named(rule, &spec));
    };
    assert_full_period_follows(&ns, delete, apply);
}

#[test]
fn time_in_which_orderly_was_down_does_not_count() {
    let cluster = private();
    let ns = cluster.namespace("down");
    assert_full_period_follows(&ns, |_| drop(cluster.replica().terminate()), |_| drop(cluster.add_replica("")));
}

#[test]
fn an_object_that_stops_matching_loses_its_clock() {
    let ns = shared().namespace("unmatched");
    ns.rule(secrets(&[WIDGET], "{match: {labels: {matched: .+}}, collect: {neverOwnedFor: 1h}}"));
    ns.make_with("secret/a", "metadata: {labels: {matched: 'yes'}}");
    ns.wait_clock("secret/a");

    ns.patch("secret/a", "metadata: {labels: null}");

    ns.wait_for("secret/a", |secret| !has_bookkeeping(secret));
}
