//! The reconciler adopts and repairs, and knows what to leave alone.

use super::kit::*;
use crate::support::*;

#[test]
fn what_came_before_its_rule_or_its_owner_is_adopted() {
    let ns = shared().namespace("adopt");
    ns.make("widget/before-rule");
    ns.make("secret/before-rule");
    let rule = ns.rule(secrets(&[WIDGET], "{}"));
    ns.make("secret/before-owner");

    assert_eq!(ns.wait_owned("secret/before-rule", "Widget/before-rule").annotation("orderly.dev/rule"), rule);
    ns.wait_counts(&rule, "{owned: 1, ownerless: 1}");

    ns.make("widget/before-owner");
    // Sooner than any periodic pass would come.
    eventually_within(secs(20), "it is adopted", || ns.get("secret/before-owner").owners() == ["Widget/before-owner"]);
    ns.wait_counts(&rule, "{owned: 2, ownerless: 0}");
}

#[test]
fn a_namespace_that_gains_the_selected_label_is_adopted_from_then_on() {
    let ns = shared().namespace("selected");
    let rule = ns.rule(secrets(&[WIDGET], "match: {namespaceSelector: {matchLabels: {adopt: 'yes'}}}"));
    ns.make("widget/a");
    assert_eq!(ns.make("secret/a").owners(), NONE);

    ns.patch(&ns.target(), "metadata: {labels: {adopt: 'yes'}}");
    ns.wait_owned("secret/a", "Widget/a");
    ns.wait_counts(&rule, "owned: 1");
    ns.patch(&ns.target(), "metadata: {labels: {adopt: null}}");
    ns.wait_counts(&rule, "owned: 0");
}

#[test]
fn a_reference_that_a_put_dropped_is_put_back() {
    let ns = shared().namespace("put");
    ns.rule(secrets(&[WIDGET], EAGER));
    ns.make("widget/marked");
    ns.make("widget/bare");
    let marked = merged(ns.make("secret/marked"), "metadata: {ownerReferences: null, resourceVersion: null}");
    ns.make("secret/bare");

    assert_eq!(ns.try_replace(marked).ok().owners(), NONE);
    assert_eq!(ns.try_replace(ns.object("secret/bare")).ok().owners(), NONE);

    ns.wait_owned("secret/marked", "Widget/marked");
    ns.wait_owned("secret/bare", "Widget/bare");
}

#[test]
fn an_orphan_is_neither_collected_nor_given_to_a_namesake() {
    let ns = shared().namespace("orphan");
    let rule = ns.rule(secrets(&[WIDGET], EAGER));
    for name in ["alone", "succeeded"] {
        ns.make(&format!("widget/{name}"));
        ns.make(&format!("secret/{name}"));
    }
    ns.kubectl("delete widget alone succeeded --cascade=orphan").ok();
    ns.make("widget/succeeded");

    ns.collect_control("secret/control");
    ns.wait_counts(&rule, "{owned: 0, ownerless: 2, collected: 1}");
    for target in ["secret/alone", "secret/succeeded"] {
        assert_eq!(ns.get(target).owners(), NONE, "{target}");
        ns.wait_verdict(target, KEPT_FOR_GOOD);
    }
}

#[test]
fn keep_takes_the_reference_off_and_the_object_outlives_its_owner() {
    let ns = shared().namespace("keep");
    ns.rule(secrets(&[WIDGET], EAGER));
    let keeps = [("ours", KEEP), ("helms", "metadata: {annotations: {helm.sh/resource-policy: keep}}")];
    for (name, keep) in keeps {
        let (widget, secret) = (format!("widget/{name}"), format!("secret/{name}"));
        ns.make(&widget);
        assert_eq!(ns.make(&secret).owners().len(), 1);
        ns.patch(&secret, keep);
        ns.wait_for(&secret, |secret| secret.owners().is_empty());
        ns.delete(&widget);
    }

    ns.collect_control("secret/control");
    assert_eq!(ns.names("secret"), ["helms", "ours"]);
}

#[test]
fn what_is_left_alone_is_neither_adopted_nor_collected() {
    let ns = shared().namespace("alone");
    ns.rule(secrets(&[WIDGET], EAGER));
    let gadget = ns.make("gadget/own");
    let tracking_id =
        |name: &str| json!({"annotations": {"argocd.argoproj.io/tracking-id": format!("app:/Secret:{ns}/{name}")}});
    let mut made = Vec::new();
    for suffix in ["owned", "stray"] {
        let argo = format!("argo-{suffix}");
        for (name, manager, metadata) in [
            (format!("referring-{suffix}"), "e2e", json!({"ownerReferences": [gadget.reference()]})),
            (format!("kept-{suffix}"), "e2e", yaml(KEEP)["metadata"].take()),
            (format!("helm-{suffix}"), "e2e", yaml("annotations: {helm.sh/resource-policy: keep}")),
            (argo.clone(), "e2e", tracking_id(&argo)),
            (format!("applied-{suffix}"), "argocd-controller", json!({})),
        ] {
            if suffix == "owned" {
                ns.make(&format!("widget/{name}"));
            }
            let secret =
                merged(ns.object(&format!("secret/{name}")), json!({"metadata": metadata, "stringData": {"a": "b"}}));
            made.push(ns.try_apply_as(manager, secret).ok());
        }
    }
    ns.finalized("secret/deleting");
    made.push(ns.try_delete("secret/deleting").ok());
    ns.make("widget/deleting");

    // What a child inherits from an object that Argo CD applied does not count.
    ns.make("widget/child");
    let inherited = merged(tracking_id("parent"), "labels: {app.kubernetes.io/instance: app}");
    assert_eq!(ns.make_with("secret/child", json!({"metadata": inherited})).owners(), ["Widget/child"]);

    ns.collect_control("secret/control");
    for secret in made {
        assert!(!has_bookkeeping(&secret) && secret.owners().iter().all(|owner| owner == "Gadget/own"), "{secret}");
        assert_eq!(ns.get(&secret.id())["metadata"], secret["metadata"]);
    }
}

#[test]
fn an_owner_that_is_being_deleted_gets_no_reference_but_still_counts() {
    let ns = shared().namespace("leaving");
    ns.rule(secrets(&[WIDGET], EAGER));
    ns.finalized("widget/a");
    ns.try_delete_with("widget/a", "propagationPolicy: Foreground").ok();

    assert_eq!(ns.make("secret/a").owners(), NONE);
    ns.collect_control("secret/control");
    ns.wait_tracked("secret/a");

    ns.patch("widget/a", "metadata: {finalizers: null}");
    ns.wait_gone("secret/a");
}

#[test]
fn of_overlapping_rules_the_first_by_name_that_can_adopt_does() {
    let ns = shared().namespace("overlap");
    for owner in ["widget/both", "gadget/both", "gadget/second", "widget/earlier", "gadget/earlier", "gizmo/both"] {
        ns.make(owner);
    }
    ns.make("secret/earlier");
    let gizmo = "{object: {apiVersion: test.orderly.dev/v1, kind: Gizmo, name: $(name)}}";
    let rules = ns.install_confined(json!([
        named("a", &secrets(&[gizmo], "mode: Report")),
        named("b", &secrets(&[WIDGET], EAGER)),
        named("c", &secrets(&[GADGET], EAGER)),
    ]));

    for (secret, owner, rule) in [("both", "Widget/both", &rules[1]), ("second", "Gadget/second", &rules[2])] {
        let secret = ns.make(&format!("secret/{secret}"));
        assert_eq!(secret.owners(), [owner]);
        assert_eq!(secret.annotation("orderly.dev/rule"), rule);
    }
    ns.wait_owned("secret/earlier", "Widget/earlier");
}
