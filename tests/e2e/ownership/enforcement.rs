//! The four modes, and who and what is exempt.

use super::kit::*;
use crate::support::*;

#[test]
fn report_changes_nothing_and_still_counts() {
    let ns = shared().namespace("report");
    let rule = ns.rule(merged(secrets(&[WIDGET], EAGER), "{mode: Report, match: {name: 'reported-.*'}}"));
    ns.rule(merged(secrets(&[WIDGET], EAGER), "match: {name: control}"));
    ns.make("widget/reported-owned");
    let replies = ["secret/reported-owned", "secret/reported-stray"].map(|target| ns.try_make(target));

    ns.collect_control("secret/control");
    ns.wait_counts(&rule, "{owned: 1, ownerless: 1, collected: 0}");
    for reply in replies {
        let secret = reply.ok();
        assert!(reply.warnings().is_empty() && secret.owners().is_empty() && !has_bookkeeping(&secret), "{reply}");
        assert_eq!(ns.get(&secret.id()), secret);
    }
}

#[test]
fn adopt_is_silent_warn_warns_and_deny_refuses() {
    let ns = shared().namespace("modes");
    let rule = ns.rule(secrets(&[WIDGET], "{}"));
    ns.make("widget/owned");
    let stray = || ns.dry_create(ns.object("secret/stray"));
    let assert_adopts = || {
        let reply = ns.dry_create(ns.object("secret/owned"));
        assert!(reply.ok().owners() == ["Widget/owned"] && reply.warnings().is_empty(), "{reply}");
    };
    let assert_helpful = |message: &str| {
        for words in [&rule, "Widget/stray", "orderly.dev/keep"] {
            assert!(message.contains(words), "{words:?} in {message:?}");
        }
    };

    assert_adopts();
    assert_eq!(ns.try_make("secret/earlier").warnings(), NONE);

    ns.edit_rule(&rule, "mode: Warn");
    assert_adopts();
    stray().ok();
    assert_helpful(&stray().warnings().concat());

    ns.edit_rule(&rule, "mode: Deny");
    assert_adopts();
    assert_helpful(&stray().denied(403));
    // Only a CREATE is enforced.
    ns.patch("secret/earlier", "stringData: {key: rotated}");
}

#[test]
fn a_reference_that_the_object_brought_counts_only_under_its_uid() {
    let ns = shared().namespace("brought");
    let rule = ns.rule("{match: {kinds: [{apiVersion: v1, kind: Secret}]}, mode: Deny}");
    let stale = ns.make("gadget/g").reference();
    ns.delete("gadget/g");
    let current = ns.make("gadget/g").reference();
    let foreign = shared().namespace("foreign").make("gadget/g").reference();
    let create = |references: Value| {
        ns.dry_create(merged(ns.object("secret/a"), json!({"metadata": {"ownerReferences": references}})))
    };

    create(json!([])).refused(403, &rule);
    create(json!([stale])).refused(403, "Gadget/g");
    create(json!([foreign])).refused(403, "Gadget/g");
    for references in [json!([current]), json!([stale, current])] {
        let stored = create(references.clone()).ok();
        assert!(stored["metadata"]["ownerReferences"] == references && !has_bookkeeping(&stored), "{stored}");
    }
}

#[test]
fn deny_lets_through_who_and_what_is_exempt() {
    let ns = shared().namespace("exempt");
    let rule = ns.rule(secrets(&[WIDGET], "{mode: Deny, exempt: {users: [deployer], groups: [admins]}}"));
    for user in ["deployer", "tenant"] {
        ns.grant(user, "create", "secrets");
    }

    ns.as_member("tenant", &["others"]).try_make("secret/refused").refused(403, &rule);
    ns.as_user("deployer").make("secret/by-user");
    ns.as_member("tenant", &["admins"]).make("secret/by-group");
    ns.make_with("secret/kept", KEEP);
    ns.make_with(
        "secret/sh.helm.release.v1.r.v1",
        "{type: helm.sh/release.v1, metadata: {labels: {owner: helm, name: r}}}",
    );
    ns.make_with(
        "secret/token",
        "{type: kubernetes.io/service-account-token, metadata: {annotations: {kubernetes.io/service-account.name: default}}}",
    );

    ns.make("widget/adopted");
    assert_eq!(ns.as_user("deployer").make("secret/adopted").owners(), ["Widget/adopted"]);
}

#[test]
fn a_tracked_owner_satisfies_deny() {
    let ns = shared().namespace("satisfied");
    let rule = ns.rule(secrets(&[TRACKED_WIDGET, "{usedBy: {}}"], "mode: Deny"));
    ns.make("widget/tracked");
    ns.make_with("pod/p", json!({"spec": mounting("used")}));

    ns.make("secret/tracked");
    ns.make("secret/used");
    ns.try_make("secret/stray").refused(403, &rule);
}

#[test]
fn every_enforcing_rule_has_its_say() {
    let ns = shared().namespace("say");
    let rules = ns.install_confined(json!([
        named("a", &secrets(&[WIDGET], "mode: Warn")),
        named("b", &secrets(&[GADGET], "mode: Deny")),
        named("c", &secrets(&["{declared: {}}"], "mode: Deny")),
    ]));

    let reply = ns.try_make("secret/stray");
    let message = reply.refused(403, &rules[1]);
    assert!(message.contains(&rules[2]) && message.contains("orderly.dev/owner"), "{message}");
    assert!(reply.warnings().concat().contains(&rules[0]), "{:?}", reply.warnings());
}

#[test]
fn an_unknown_owner_is_refused_only_by_a_rule_that_fails_closed() {
    let ns = shared().namespace("closed");
    let rule = ns.rule(secrets(&["{declared: {}}"], "mode: Deny"));
    let create =
        || ns.dry_create(merged(ns.object("secret/a"), "metadata: {annotations: {orderly.dev/owner: unserved/a}}"));

    create().ok();
    assert!(create().warnings().concat().contains("unserved/a"));

    ns.edit_rule(&rule, "failurePolicy: Fail");
    create().refused(403, "unserved/a");
}
