//! The label of a draining namespace, and the answers that its DELETE gets.

use std::thread;

use super::{hook::*, steps::*};
use crate::support::*;

#[test]
fn the_first_answer_says_what_is_awaited_and_what_to_run() {
    let ns = shared().namespace("answer");
    ns.finalized("widget/slow");

    let reply = ns.delete_once();

    let message = reply.refused(429, "Widget/slow");
    assert_mentions(&message, &[&format!("orderly status {ns}")]);
    assert!(reply.json()["details"]["retryAfterSeconds"].as_u64().unwrap() >= 1, "{reply}");
    assert_eq!(ns.get(&ns.target()).label(DRAINING), "true");
    ns.wait_for(&ns.teardown(), |teardown| {
        teardown["status"]["remaining"] == 1 && teardown.text("/status/message").contains("Widget/slow")
    });
}

#[test]
fn a_retry_is_held_and_then_told_what_blocks() {
    let ns = shared().namespace("held");
    let skip_ahead = ns.slow_clock(&["blockedAfter"]);
    ns.finalized("widget/stuck");
    ns.patch("widget/stuck/status", "status: {conditions: [{type: Ready, status: 'False', message: quota is full}]}");
    ns.start_teardown();

    let reply = eventually("a retry is held", || {
        let began = Instant::now();
        let reply = ns.request("DELETE", &format!("{}?timeout=4s", ns.path(&ns.target())), &Value::Null);
        (began.elapsed() > secs(2)).then_some(reply)
    });

    reply.refused(429, "Widget/stuck");
    skip_ahead();
    ns.wait_blocked("Widget/stuck", "quota is full");
    assert_mentions(
        &ns.try_delete_namespace().refused(409, "Widget/stuck"),
        &["quota is full", &format!("orderly status {ns}")],
    );
}

#[test]
fn a_replica_holds_eight_requests_and_sends_the_others_away_for_longer() {
    let cluster = private();
    let ns = cluster.namespace("crowded");
    ns.finalized("widget/slow");
    // The garbage collector's DELETE is never held, so it takes no place.
    ns.patch(&ns.target(), owned_by(&cluster.make("clusterwidget/owner")));
    cluster.delete("clusterwidget/owner");
    ns.wait_deleting("widget/slow");
    let is_sent_away = || {
        let reply = eventually("the DELETE is no longer held", || {
            Some(ns.try_delete_namespace()).filter(|reply| reply.json()["details"]["retryAfterSeconds"] != 2)
        });
        reply.json()["details"]["retryAfterSeconds"].as_u64() >= Some(4)
    };

    thread::scope(|scope| {
        let clients = [(); 12].map(|()| scope.spawn(is_sent_away));
        eventually("four are answered", || clients.iter().filter(|client| client.is_finished()).count() >= 4);
        ns.wait_deleting("widget/slow");
        ns.clean_up("widget/slow");

        assert_eq!(clients.map(|client| client.join().unwrap()).into_iter().filter(|sent| *sent).count(), 4);
    });
    ns.wait_released();
}

#[test]
fn the_label_survives_edits() {
    let ns = shared().namespace("label");
    ns.finalized("widget/slow");
    ns.start_teardown();
    ns.wait_deleting("widget/slow");

    for value in [Value::Null, json!("false")] {
        let edited = ns.patch(&ns.target(), json!({"metadata": {"labels": {DRAINING: value, "team": "a"}}}));
        assert_eq!([edited.label(DRAINING), edited.label("team")], ["true", "a"]);
    }
    assert_eq!(ns.try_replace(ns.object(&ns.target())).ok().label(DRAINING), "true");

    // No webhook of Orderly's sees this one, so the controller has to notice.
    ns.patch(&format!("{}/status", ns.target()), json!({"metadata": {"labels": {DRAINING: null}}}));
    ns.wait_for(&ns.target(), |namespace| namespace.label(DRAINING) == "true");
}

#[test]
fn a_label_with_no_teardown_means_nothing() {
    let labelled = json!({"metadata": {"labels": {DRAINING: "true"}}});
    let ns = shared().namespace_named(&unique("stray"), &labelled);
    ns.finalized("widget/precious");
    ns.assert_spared(&["widget/precious"]);
    assert!(!ns.exists(&ns.teardown()));
    assert_eq!(ns.patch(&ns.target(), json!({"metadata": {"labels": {DRAINING: null}}})).label(DRAINING), "");

    shared().namespace_named(&unique("stray"), &labelled).delete_once().ok();
}

#[test]
fn a_namespace_with_nothing_to_drain_is_deleted_at_once() {
    let ns = shared().namespace("plain");
    ns.make("widget/bare");
    ns.make("secret/bare");

    ns.delete_once().ok();

    assert!(!ns.exists(&ns.teardown()));
}

#[test]
fn a_planned_delete_that_would_be_refused_starts_nothing() {
    let ns = shared().namespace("rehearsal");
    ns.finalized("widget/first");
    ns.finalized_with("gadget/ordinary", in_wave("1"));
    ns.finalized_with("gadget/protected", in_wave("1"));
    let _guard = Hook::judging(&ns, "DELETE gadgets", |request| {
        (request["name"] == "protected").then_some("deletion protection is on")
    });

    let reply = ns.delete_once();

    assert_mentions(&reply.refused(403, "deletion protection is on"), &["Gadget/protected"]);
    ns.assert_spared(&["widget/first", "gadget/ordinary"]);
    assert!(!ns.exists(&ns.teardown()));
}

#[test]
fn an_object_that_may_go_only_after_its_users_does_not_refuse_the_delete() {
    let ns = shared().namespace("users-first");
    ns.policy("widenAfter: 1s");
    ns.finalized("widget/store");
    ns.make_with("gadget/bucket", "spec: {widgetName: store}");
    let api = Api::clone(&ns);
    let _guard = Hook::judging(&ns, "DELETE widgets", move |_| api.exists("gadget/bucket").then_some("it has buckets"));
    let operator = ns.operator("widget", |api, _| api.try_token("default").check());

    ns.start_teardown();

    ns.wait_phase("Completed");
    assert_eq!(operator.cleaned(), ["Widget/store"]);
}

#[test]
fn deleting_the_host_of_a_webhook_warns() {
    let ns = shared().namespace("host");
    let _hosted = Hook::dead(&ns, "policy.test.orderly.dev", "CREATE gizmos");

    eventually("the dry run warns", || ns.preview().contains("policy.test.orderly.dev"));
}
