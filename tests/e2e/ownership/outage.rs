//! Orderly is paused, killed and started again.

use jiff::{SignedDuration, Timestamp};

use super::kit::*;
use crate::support::*;

/// The parts run in turn on one cluster, which takes longer to start than any of them.
#[test]
fn an_outage_costs_no_object_and_lets_nothing_slip() {
    let cluster = Setup::default().flags("--shutdown-delay=0s").start();
    the_system_namespaces_are_left_alone(&cluster);
    an_owner_that_returns_just_before_the_deadline_keeps_its_object(&cluster);

    let parts = [
        deletion_and_adoption_catch_up,
        only_fail_closed_rules_hold,
        the_clock_and_the_budget_survive,
        a_broken_rule_that_slips_in_is_reported,
    ];
    let namespaces = parts.map(|_| cluster.namespace("outage"));
    let during: Vec<_> = parts.iter().zip(&namespaces).map(|(before, ns)| before(ns)).collect();
    cluster.replica().terminate().ok();
    let after: Vec<_> = during.into_iter().map(|during| during()).collect();
    let mut replicas = [(); 2].map(|()| cluster.add_replica(""));
    for check in after {
        check();
    }
    let leader = cluster.leader();
    replicas.sort_by_key(|replica| replica.name != leader.name);
    assert_eq!(replicas.map(|replica| replica.count("orderly_collections_total", "")), [2, 0]);
}

/// What a part does while Orderly is down. It returns what it does once Orderly is back.
type During<'a> = Box<dyn FnOnce() -> Box<dyn FnOnce() + 'a> + 'a>;

fn the_system_namespaces_are_left_alone(cluster: &Installation) {
    let spec = merged(secrets(&[WIDGET], EAGER), "{mode: Deny, failurePolicy: Fail, match: {name: 'everywhere-.*'}}");
    cluster.install(named("everywhere", &merged(spec, "exempt: {users: [tenant]}")));
    let mut made = Vec::new();
    for namespace in ["kube-system", "kube-public", "kube-node-lease", SYSTEM_NAMESPACE] {
        let api = cluster.within(namespace);
        api.make("widget/everywhere-owned");
        made.extend(
            ["secret/everywhere-owned", "secret/everywhere-stray"].map(|target| (api.clone(), api.make(target))),
        );
    }

    cluster.grant("tenant", "create,get", "secrets");
    cluster.as_user("tenant").collect_control("secret/everywhere-control");
    for (api, secret) in made {
        assert!(secret.owners().is_empty() && api.get(&secret.id()) == secret, "{secret}");
    }
}

/// Orderly wakes past the deadline, with a cache that still says that the owner is gone.
fn an_owner_that_returns_just_before_the_deadline_keeps_its_object(cluster: &Installation) {
    let ns = cluster.namespace("deadline");
    ns.rule(secrets(&[TRACKED_WIDGET], "collect: {ownerGoneFor: 4s}"));
    for target in ["widget/returns", "widget/control", "secret/returns", "secret/control"] {
        ns.make(target);
    }
    ns.wait_tracked("secret/control");
    ns.delete("widget/returns");
    ns.delete("widget/control");
    let since = ns.wait_clock("secret/returns").max(ns.wait_clock("secret/control"));

    cluster.replica().pause();
    ns.make("widget/returns");
    eventually("the deadline passes", || Timestamp::now() > since + SignedDuration::from_secs(4));
    cluster.replica().resume();

    ns.wait_gone("secret/control");
    ns.wait_tracked("secret/returns");
}

fn deletion_and_adoption_catch_up(ns: &Namespace) -> During<'_> {
    ns.rule(secrets(&[WIDGET], EAGER));
    for target in ["widget/before", "secret/before", "widget/during", "widget/replaced", "secret/replaced"] {
        ns.make(target);
    }
    Box::new(move || {
        ns.delete("widget/before");
        assert_eq!(ns.make("secret/during").owners(), NONE);
        ns.patch("secret/replaced", "metadata: {ownerReferences: null}");
        ns.flush_garbage();
        ns.delete("widget/replaced");
        ns.make("widget/replaced");
        Box::new(move || {
            ns.wait_gone("secret/before");
            ns.wait_owned("secret/during", "Widget/during");
            ns.wait_verdict("secret/replaced", KEPT_FOR_GOOD);
            assert_eq!(ns.get("secret/replaced").owners(), NONE);
        })
    })
}

fn only_fail_closed_rules_hold(ns: &Namespace) -> During<'_> {
    ns.rule(secrets(&[WIDGET], "{match: {name: 'open-.*'}, mode: Deny}"));
    ns.rule(secrets(&[WIDGET], "{match: {name: 'warned-.*'}, mode: Warn, failurePolicy: Fail}"));
    ns.rule(secrets(
        &[WIDGET],
        "{match: {name: 'closed-.*'}, mode: Deny, failurePolicy: Fail, exempt: {users: [deployer]}}",
    ));
    ns.grant("deployer", "create", "secrets");
    Box::new(move || {
        ns.try_make("secret/closed-a").refused(500, "failed calling webhook");
        for target in ["secret/open-a", "secret/warned-a", "secret/unmatched"] {
            ns.make(target);
        }
        ns.as_user("deployer").make("secret/closed-exempt");
        ns.make_with("secret/closed-kept", KEEP);
        Box::new(move || drop(ns.try_make("secret/closed-a").denied(403)))
    })
}

fn the_clock_and_the_budget_survive(ns: &Namespace) -> During<'_> {
    let shared_owner = "{object: {apiVersion: test.orderly.dev/v1, kind: Widget, name: shared, track: true}}";
    let patient = ns.rule(secrets(&[shared_owner], "{match: {name: 'grace-.*'}, collect: {ownerGoneFor: 1h}}"));
    let limited = ns.rule(merged(secrets(&[WIDGET], EAGER), "{match: {name: 'limited-.*'}, collect: {maxPerHour: 3}}"));
    for target in ["widget/shared", "secret/grace-a", "secret/limited-a", "secret/limited-b"] {
        ns.make(target);
    }
    ns.delete("widget/shared");
    let since = ns.wait_clock("secret/grace-a");
    ns.wait_counts(&limited, "collected: 2");
    Box::new(move || {
        // No webhook is there to take the clock off this copy.
        ns.create(merged(copy_of(&ns.get("secret/grace-a")), "metadata: {name: grace-copy}"));
        ns.make("secret/limited-c");
        ns.make("secret/limited-d");
        Box::new(move || {
            ns.wait_not_ready(&limited, "Halted");
            ns.wait_counts(&limited, "{ownerless: 1, collected: 3}");

            ns.wait_counts(&patient, "{ownerless: 2, collected: 0}");
            assert_eq!(ns.wait_clock("secret/grace-a"), since);
            ns.edit_rule(&patient, PROMPT);
            ns.wait_gone("secret/grace-a");
            ns.wait_verdict("secret/grace-copy", KEPT_FOR_GOOD);
        })
    })
}

/// Without its misspelt field it would match every Secret.
fn a_broken_rule_that_slips_in_is_reported(ns: &Namespace) -> During<'_> {
    ns.make("secret/bystander");
    Box::new(move || {
        let rule = ns.create(ns.confine(merged(secrets(&[WIDGET], EAGER), "match: {nmae: other}")));
        let impossible = ns.create(ns.confine(secrets(&[&WIDGET.replace("$(name)", "$1")], EAGER)));
        Box::new(move || {
            assert!(ns.wait_not_ready(rule.name(), "Invalid").contains("spec.match.nmae"));
            assert!(ns.wait_not_ready(impossible.name(), "Invalid").contains("spec.owners[0].object.name"));
            ns.wait_verdict("secret/bystander", "{state: notJudged, rule: null, matchingRules: []}");
        })
    })
}
