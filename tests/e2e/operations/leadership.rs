//! All replicas serve, and only one writes.

use super::{harmless_review, widget_rule};
use crate::support::*;

/// What the replica has asked the API server to change, its bids for the Lease aside.
fn writes(replica: &Replica) -> Vec<String> {
    let log = replica.log();
    let entries = log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    entries
        .filter(|entry| entry["message"] == "called the API server" && entry["method"] != "GET")
        .filter(|entry| !entry.text("/path").contains("/leases"))
        .map(|entry| format!("{} {}", entry.text("/method"), entry.text("/path")))
        .collect()
}

#[test]
fn one_leads_a_paused_leader_writes_nothing_on_waking_and_a_stopped_one_releases_the_lease() {
    let cluster = Setup::default().flags("--lease-duration=6s --log-level=trace --shutdown-delay=0s").start();
    let (first, second) = (cluster.leader(), cluster.add_replica(""));
    let leads = |replica: &Replica| replica.count("orderly_leader", "") == 1;
    let ns = cluster.namespace("leader");
    let at_start = writes(&second);
    let rule = format!("ownershiprule/{}", ns.rule(widget_rule()));
    assert_eq!([leads(&first), leads(&second)], [true, false]);
    assert!(writes(&first).iter().any(|write| write.contains("/ownershiprules/")), "{:?}", writes(&first));
    assert_eq!(writes(&second), at_start);
    second.post("/own", harmless_review()).ok();

    first.pause();
    eventually("the other takes over", || leads(&second));
    let before = writes(&first);
    // On waking it finds a rule to register and report on, and a registration that is not its own.
    cluster.patch(&rule, "spec: {mode: Warn}");
    cluster.wait_ready(&rule);
    first.resume();

    eventually("it knows that it no longer leads", || !leads(&first));
    cluster.patch(&rule, "spec: {mode: Deny}");
    cluster.wait_ready(&rule);
    let stray = merged(ns.object("secret/stray"), json!({"metadata": {"namespace": ns.name}}));
    let request = review(json!({"name": "stray", "namespace": ns.name, "object": stray})).to_string();
    eventually("it enforces a later edit", || {
        first.post("/enforce", request.as_str()).ok()["response"]["allowed"] == false
    });
    assert_eq!(writes(&first), before);
    assert_eq!(cluster.leader().name, second.name);

    first.pause();
    second.terminate().ok();
    let lease = cluster.within(SYSTEM_NAMESPACE).get("lease/orderly");
    assert_eq!(lease.text("/spec/holderIdentity"), "");
    first.resume();
    eventually("the first leads again", || leads(&first));
    cluster.patch(&rule, "spec: {mode: Adopt}");
    cluster.wait_ready(&rule);
}
