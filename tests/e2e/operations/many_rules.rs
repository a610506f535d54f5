//! More rules with selectors of their own than the webhook configurations could hold one by one.

use super::widget_rule;
use crate::support::*;

fn rule(name: &str, index: usize, more: &str) -> Value {
    let own = json!({"match": {"name": format!("t{index}-.+"), "namespaceSelector": {"matchLabels": {"team": format!("t{index}")}}}});
    let spec = merged(merged(widget_rule(), own), more);
    json!({"apiVersion": "orderly.dev/v1alpha1", "kind": "OwnershipRule", "metadata": {"name": format!("{name}-{index:03}")}, "spec": spec})
}

#[test]
fn six_hundred_work_and_too_many_that_fail_closed_are_refused() {
    const CLOSED: &str = "{mode: Deny, failurePolicy: Fail}";
    // Stored while no server runs, so that the configurations are written once.
    let cluster = Setup::default().replicas(0).start();
    for index in 0..600 {
        cluster.create(rule("open", index, "mode: Warn"));
    }
    for index in 600..810 {
        cluster.create(rule("strict", index, CLOSED));
    }
    cluster.add_replica("");
    cluster.wait_ready("ownershiprule/open-599");
    cluster.wait_ready("ownershiprule/strict-780");
    cluster.wait_webhooks();

    let team = |index: usize| {
        cluster.namespace_named(&format!("t{index}"), json!({"metadata": {"labels": {"team": format!("t{index}")}}}))
    };
    let (ns, strict) = (team(599), team(780));
    for name in ["t599-a", "t598-a"] {
        ns.make(&format!("widget/{name}"));
    }
    assert_eq!(ns.make("secret/t599-a").owners(), ["Widget/t599-a"]);
    assert_eq!(ns.make("secret/t598-a").owners(), [""; 0], "that rule selects other namespaces");
    assert_eq!(ns.try_make("secret/t599-b").warnings().len(), 1);
    assert_eq!(strict.try_make("secret/t780-b").code, 403);

    let refused = cluster.try_create(rule("more", 900, CLOSED));
    assert!(refused.code == 400 && refused.text.contains("no room for another rule with Fail"), "{refused}");
    cluster.wait_for("ownershiprule/strict-809", |rule| rule.condition("Ready")["reason"] == "Invalid");
    assert_eq!(cluster.replica().failed_registrations(), 0);

    cluster.kill();
    ns.make("secret/t780-c");
    assert!(!strict.try_make("secret/t780-c").is_ok());
}
