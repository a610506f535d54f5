//! An owner that cannot be looked up is unknown, and unknown is never gone.

use std::{net::TcpListener, thread};

use super::kit::*;
use crate::support::*;

fn tracked(api_version: &str, kind: &str) -> String {
    json!({"object": {"apiVersion": api_version, "kind": kind, "name": "$(name)", "track": true}}).to_string()
}

/// An eager rule for the Secret `a`, and another whose deletions show that the collector is at work.
fn doubtful_rule(ns: &Namespace, owner: &str) -> String {
    ns.rule(merged(secrets(&[WIDGET], EAGER), "match: {name: control}"));
    ns.apply(ns.confine(merged(secrets(&[owner], EAGER), "match: {name: a}"))).name().to_owned()
}

#[track_caller]
fn assert_survives(ns: &Namespace, rule: &str) {
    ns.wait_counts(rule, "{unknown: 1, collected: 0}");
    ns.collect_control("secret/control");
    assert!(ns.exists("secret/a"));
}

#[test]
fn an_object_survives_until_its_owners_kind_is_installed() {
    let ns = shared().namespace("no-crd");
    let api_version = format!("{ns}.test.orderly.dev/v1");
    let rule = doubtful_rule(&ns, &tracked(&api_version, "Latecomer"));
    ns.make("secret/a");

    assert!(ns.wait_not_ready(&rule, "KindNotServed").contains("Latecomer"));
    assert_survives(&ns, &rule);
    ns.wait_verdict("secret/a", "{state: unknown, action: none}");

    ns.install_crds(&[crd(&api_version, "Latecomer")]);
    ns.wait_ready(&format!("ownershiprule/{rule}"));
    ns.wait_gone("secret/a");
}

/// The Helm preset has a rule for Flux, and must still work on a cluster without it.
#[test]
fn another_rules_missing_kind_holds_back_only_what_never_had_an_owner() {
    let ns = shared().namespace("no-flux");
    let missing = ns.apply(ns.confine(secrets(&[&tracked("never.test.orderly.dev/v1", "Absentee")], EAGER)));
    ns.wait_not_ready(missing.name(), "KindNotServed");
    ns.rule(secrets(&[TRACKED_WIDGET], EAGER));
    for target in ["secret/stray", "widget/a", "secret/a"] {
        ns.make(target);
    }

    ns.delete("widget/a");
    ns.wait_gone("secret/a");
    ns.wait_verdict("secret/stray", "{state: unknown, action: none}");
}

#[test]
fn a_rule_starts_to_match_when_its_kind_is_installed() {
    let ns = shared().namespace("late-kind");
    let api_version = format!("{ns}.test.orderly.dev/v1");
    let kinds = json!({"match": {"kinds": [{"apiVersion": api_version, "kind": "Newcomer"}]}});
    let rule = ns.apply(ns.confine(merged(secrets(&[WIDGET], "{}"), kinds)));
    assert!(ns.wait_not_ready(rule.name(), "KindNotServed").contains("Newcomer"));

    ns.install_crds(&[crd(&api_version, "Newcomer")]);
    ns.wait_ready(&rule.id());
    ns.wait_webhooks();
    ns.make("widget/a");
    assert_eq!(ns.make("newcomer/a").owners(), ["Widget/a"]);
    ns.wait_counts(rule.name(), "owned: 1");
}

/// These break the cluster for everyone, so they share one of their own.
#[test]
fn an_object_survives_each_way_in_which_a_look_up_can_fail() {
    let rights = json!({
        "scope": "listed",
        "matched": [{"apiGroups": [""], "resources": ["secrets"]}],
        "owners": [{"apiGroups": ["test.orderly.dev"], "resources": ["widgets", "relics", "sloths"]}],
    });
    let values = scratch_file("values.json", json!({"teardown": "off", "rbac": rights}).to_string());
    let cluster = Setup::default().helm(&format!("--values '{values}'")).start();
    thread::scope(|scope| {
        for case in [forbidden, kind_removed, timed_out, api_service_down, search_forbidden] {
            let ns = cluster.namespace("blind");
            scope.spawn(move || case(&ns));
        }
    });
}

fn forbidden(ns: &Namespace) {
    let rule = doubtful_rule(ns, GADGET);
    ns.make("secret/a");
    assert_survives(ns, &rule);

    ns.grant("system:serviceaccount:orderly-system:orderly", "get", "gadgets");
    ns.wait_gone("secret/a");
}

/// A `usedBy` owner needs to search custom resources, some of which Orderly may not list here.
fn search_forbidden(ns: &Namespace) {
    let rule = doubtful_rule(ns, "{usedBy: {}}");
    ns.make_with("gizmo/g", "spec: {secret: a}");
    ns.make("secret/a");
    assert_survives(ns, &rule);
}

fn kind_removed(ns: &Namespace) {
    ns.install_crds(&[crd("test.orderly.dev/v1", "Relic")]);
    let rule = doubtful_rule(ns, &tracked("test.orderly.dev/v1", "Relic"));
    ns.edit_rule(&rule, "collect: {ownerGoneFor: 1h}");
    ns.make("relic/a");
    ns.make("secret/a");
    ns.wait_tracked("secret/a");

    ns.delete("crd/relics.test.orderly.dev");
    ns.wait_gone("crd/relics.test.orderly.dev");
    ns.patch(&format!("ownershiprule/{rule}"), json!({"spec": yaml(EAGER)}));
    assert_survives(ns, &rule);
}

/// Reading the owner in the rule's version needs a conversion webhook that never answers.
fn timed_out(ns: &Namespace) {
    let port = Port::claim();
    let _silent = TcpListener::bind(port.address()).unwrap();
    let mut sloths = crd("test.orderly.dev/v1", "Sloth");
    let stored = sloths["spec"]["versions"][0].take();
    sloths["spec"]["versions"] = json!([stored, merged(stored.clone(), "{name: v1beta1, storage: false}")]);
    let webhook = json!({"conversionReviewVersions": ["v1"], "clientConfig": {"url": format!("https://{port}")}});
    sloths["spec"]["conversion"] = json!({"strategy": "Webhook", "webhook": webhook});
    ns.install_crds(&[sloths]);
    ns.make("sloth/a");
    let rule = doubtful_rule(ns, &tracked("test.orderly.dev/v1beta1", "Sloth"));
    ns.wait_ready(&format!("ownershiprule/{rule}"));
    ns.wait_webhooks();

    assert!(!has_bookkeeping(&ns.make("secret/a")));
    assert_survives(ns, &rule);
}

fn api_service_down(ns: &Namespace) {
    let service = json!({"namespace": ns.name, "name": "none"});
    let spec = json!({"group": "down.test.orderly.dev", "version": "v1", "groupPriorityMinimum": 1, "versionPriority": 1, "service": service});
    ns.make_with("apiservice/v1.down.test.orderly.dev", json!({"spec": spec}));
    let rule = doubtful_rule(ns, &tracked("down.test.orderly.dev/v1", "Ghost"));
    ns.make("secret/a");
    assert_survives(ns, &rule);
}
