//! The collector's DELETEs are slow or refused, and the world moves on meanwhile.

use std::thread;

use parking_lot::Mutex;

use super::{kit::*, webhook::Webhook};
use crate::support::*;

#[test]
fn an_object_that_changes_as_it_is_deleted_is_judged_again() {
    let ns = shared().namespace("precondition");
    let api = Api::clone(&ns);
    let _webhook = Webhook::start(&ns, "DELETE", "secrets", move |_| api.try_patch("secret/a", KEEP).check());
    let rule = ns.rule(secrets(&[WIDGET], EAGER));
    ns.make("secret/a");

    ns.wait_for("secret/a", |secret| !secret.annotation("orderly.dev/keep").is_empty() && !has_bookkeeping(secret));
    ns.wait_counts(&rule, "{ownerless: 0, collected: 0}");
    assert_eq!(ns.events("Collected"), [Value::Null; 0]);
}

#[test]
fn a_pod_that_appears_while_a_backlog_is_being_deleted_keeps_its_secrets() {
    /// How many DELETEs the collector sends at once. Those have passed their last check.
    const IN_FLIGHT: usize = 16;
    let ns = shared().namespace("newcomer");
    let rule = ns.rule(secrets(&[WIDGET], "collect: {neverOwnedFor: 1h}"));
    for index in 10..70 {
        ns.make(&format!("secret/s{index}"));
    }
    eventually("every clock runs", || ns.list("secret").iter().all(has_bookkeeping));
    let (api, deletes) = (Api::clone(&ns), Mutex::new(0));
    let _webhook = Webhook::start(&ns, "DELETE", "secrets", move |_| {
        // The lock holds up every other DELETE too.
        let mut deletes = deletes.lock();
        *deletes += 1;
        if *deletes == 20 {
            // The backlog is in no fixed order, so the Pod names all of it.
            let volume = |index| json!({"name": format!("v{index}"), "secret": {"secretName": format!("s{index}")}});
            api.make_with("pod/p", json!({"spec": {"volumes": (10..70).map(volume).collect::<Value>()}}));
            thread::sleep(secs(3));
        }
        Ok(())
    });

    ns.edit_rule(&rule, "collect: {neverOwnedFor: 1ms}");
    ns.wait_for("pod/p", |_| true);
    ns.collect_control("secret/control");

    let left = ns.names("secret");
    assert!(left.len() > 60 - 20 - IN_FLIGHT, "{left:?}");
    ns.wait_counts(&rule, &format!("{{ownerless: {}, collected: {}}}", left.len(), 61 - left.len()));
    ns.wait_kept_for(&format!("secret/{}", left[0]), "Pod/p");
}

#[test]
fn a_refused_delete_is_tried_less_and_less_often_and_is_not_counted() {
    // Another test's edit of a rule would have the object looked at out of turn.
    let cluster = private();
    let ns = cluster.namespace("refused");
    let webhook = Webhook::start(&ns, "DELETE", "secrets", |_| Err("protected".into()));
    let rule = ns.rule(merged(secrets(&[WIDGET], EAGER), "collect: {maxPerHour: 2}"));
    ns.make("secret/a");

    eventually("it is tried", || !webhook.server.requests().is_empty());
    consistently(secs(6), "the pauses grow", || webhook.server.requests().len() <= 4);
    ns.wait_counts(&rule, "{ownerless: 1, collected: 0}");
    assert_eq!(ns.events("Collected"), [Value::Null; 0]);

    drop(webhook);
    ns.wait_gone("secret/a");
}
