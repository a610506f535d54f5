//! One broken rule disables no other.

use super::widget_rule;
use crate::support::*;

#[test]
fn broken_rules_that_were_stored_while_orderly_was_down_disable_no_other() {
    let cluster = Setup::default().replicas(0).start();
    let ns = cluster.namespace("broken");
    let faults = [
        json!({"match": {"name": "("}}),
        json!({"match": {"name": "(((a{100}){100}){100}){100}"}}),
        json!({"match": {"nmae": "a"}}),
        json!({"match": {"labels": {"not a key\"": ".+"}}}),
        // The API server would refuse the whole configuration for either of these selectors.
        json!({"match": {"namespaceSelector": {"matchLabels": {"team": "not a value"}}}}),
        json!({"match": {"namespaceSelector": {"matchExpressions": [{"key": "team", "operator": "In"}]}}}),
        json!({"collect": {"ownerGoneFor": "soon"}}),
        json!({"owners": [{}]}),
    ];
    let closed = merged(widget_rule(), "{mode: Deny, failurePolicy: Fail}");
    let broken = faults.map(|fault| cluster.create(merged(ns.confine(&closed), json!({"spec": fault}))));
    let sound = cluster.create(ns.confine(widget_rule()));

    let replica = cluster.add_replica("");

    cluster.wait_ready(&sound.id());
    for rule in &broken {
        let ready = cluster.wait_for(&rule.id(), |rule| rule.condition("Ready").is_object()).condition("Ready").clone();
        assert!(ready["status"] == "False" && ready["reason"] == "Invalid", "{}: {ready}", rule["spec"]);
    }
    cluster.wait_webhooks();
    ns.make("widget/a");
    assert_eq!(ns.make("secret/a").owners(), ["Widget/a"]);
    assert_eq!(ns.make("secret/ownerless").owners(), [""; 0], "a broken rule denies nothing");
    eventually("one rule counts as ready", || replica.count("orderly_rule_ready", "") == 1);
}
