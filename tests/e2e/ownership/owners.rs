//! Owners that are Kubernetes objects: by name, by labels, declared, and the requester.

use super::kit::*;
use crate::support::*;

#[test]
fn a_creator_who_may_not_delete_gets_a_plain_reference_that_kubernetes_acts_on() {
    let ns = shared().namespace("named");
    let rule = ns.rule(secrets(&[WIDGET], "{}"));
    let widget = ns.make("widget/a");
    ns.grant("creator", "create", "secrets");

    let secret = ns.as_user("creator").make("secret/a");
    assert_eq!(secret["metadata"]["ownerReferences"], json!([widget.reference()]));
    assert_eq!(secret.annotation("orderly.dev/rule"), rule);
    assert_eq!(secret.finalizers(), NONE);

    ns.delete("widget/a");
    ns.wait_gone("secret/a");
}

#[test]
fn a_cluster_scoped_owner_is_referenced_too() {
    let ns = shared().namespace("wide");
    ns.rule(secrets(&["{object: {apiVersion: test.orderly.dev/v1, kind: ClusterWidget, name: $(namespace)}}"], "{}"));
    ns.make(&format!("clusterwidget/{ns}"));

    assert_eq!(ns.make("secret/a").owners(), [format!("ClusterWidget/{ns}")]);
    ns.delete(&format!("clusterwidget/{ns}"));
    ns.wait_gone("secret/a");
}

#[test]
fn all_of_match_must_hold_and_its_groups_fill_the_template() {
    let ns = shared().namespace("match");
    ns.rule(
        "
        match:
          kinds: [{apiVersion: v1, kind: Secret}]
          objectSelector: {matchExpressions: [{key: skip, operator: DoesNotExist}]}
          name: '(?P<stem>[a-z]+)-key(-.+)?'
          labels: {tier: 'tier-(?P<tier>[0-9])'}
          annotations: {note: 'y|z'}
        owners:
          - object: {apiVersion: test.orderly.dev/v1, kind: Widget, name: '$(stem).$(tier).$(label:l).$(annotation:note)'}",
    );
    ns.make("widget/web.1.x.y");
    let matching =
        merged(ns.object("secret/web-key"), "metadata: {labels: {tier: tier-1, l: x}, annotations: {note: 'y'}}");
    let owners = |change: &str| ns.dry_create(merged(matching.clone(), change)).ok().owners();

    for change in ["{}", "metadata: {name: null, generateName: web-key-}"] {
        assert_eq!(owners(change), ["Widget/web.1.x.y"], "{change}");
    }
    for change in [
        "kind: ConfigMap",
        "metadata: {namespace: default}",
        "metadata: {name: web-keys}",
        "metadata: {name: 0web-key}",
        "metadata: {labels: {skip: ''}}",
        "metadata: {labels: {tier: tier-12}}",
        "metadata: {annotations: null}",
    ] {
        assert_eq!(owners(change), NONE, "{change}");
    }
}

#[test]
fn the_first_owner_that_can_be_named_and_is_present_wins() {
    let ns = shared().namespace("first");
    let unnamed = "{object: {apiVersion: test.orderly.dev/v1, kind: Gizmo, name: '$(label:gizmo)'}}";
    ns.rule(secrets(&[unnamed, WIDGET, GADGET], "{}"));
    for owner in ["widget/both", "gadget/both", "gadget/last"] {
        ns.make(owner);
    }

    assert_eq!(ns.make("secret/both").owners(), ["Widget/both"]);
    assert_eq!(ns.make("secret/last").owners(), ["Gadget/last"]);
}

#[test]
fn an_object_for_which_no_owner_can_be_named_is_not_judged() {
    let ns = shared().namespace("unnamed");
    ns.rule(secrets(&["{object: {apiVersion: test.orderly.dev/v1, kind: Widget, name: '$(label:widget)'}}"], EAGER));
    ns.make("secret/unlabelled");
    ns.make_with("secret/blank", "metadata: {labels: {widget: ''}}");
    ns.make_with("secret/control", "metadata: {labels: {widget: none}}");

    ns.wait_gone("secret/control");
    ns.wait_verdict("secret/unlabelled", "{state: notJudged, action: none}");
    ns.wait_verdict("secret/blank", "{state: notJudged, action: none}");
}

#[test]
fn a_tracked_owner_keeps_its_object_until_its_own_cleanup_is_over() {
    let ns = shared().namespace("tracked");
    ns.rule(secrets(&[TRACKED_WIDGET], EAGER));
    ns.finalized("widget/a");
    assert_eq!(ns.make("secret/a").owners(), NONE);

    ns.try_delete_with("widget/a", "propagationPolicy: Foreground").ok();
    ns.collect_control("secret/control");
    ns.wait_tracked("secret/a");

    let operator = ns.operator("widget", |api, _| api.try_get("secret/a").check());
    ns.wait_gone("secret/a");
    assert_eq!(operator.cleaned(), ["Widget/a"]);
}

#[test]
fn an_owner_in_another_namespace_is_tracked() {
    let (ns, far) = (shared().namespace("near"), shared().namespace("far"));
    let owner = "{object: {apiVersion: test.orderly.dev/v1, kind: Widget, name: $(name), namespace: '$(label:home)'}}";
    ns.rule(secrets(&[owner], PROMPT));
    far.make("widget/far");
    ns.make("widget/near");
    // A namesake next to the object is not its owner.
    ns.make("widget/far");
    let make = |target, home: &Namespace| ns.make_with(target, json!({"metadata": {"labels": {"home": home.name}}}));

    assert_eq!(make("secret/near", &ns).owners(), ["Widget/near"]);
    assert_eq!(make("secret/far", &far).owners(), NONE);
    ns.wait_tracked("secret/far");

    far.delete("widget/far");
    ns.wait_gone("secret/far");
}

#[test]
fn an_object_owned_by_labels_goes_with_the_last_that_has_them() {
    let ns = shared().namespace("labels");
    ns.rule(secrets(
        &["{object: {apiVersion: test.orderly.dev/v1, kind: Widget, labels: {app: $(name), a: b}}}"],
        EAGER,
    ));
    for widget in ["widget/one", "widget/two"] {
        ns.make_with(widget, "metadata: {labels: {app: web, a: b}}");
    }
    ns.make_with("widget/partial", "metadata: {labels: {app: control}}");
    assert_eq!(ns.make("secret/web").owners(), NONE);

    ns.delete("widget/one");
    ns.collect_control("secret/control");
    ns.wait_tracked("secret/web");

    ns.patch("widget/two", "metadata: {labels: {app: other}}");
    ns.wait_gone("secret/web");
}

#[test]
fn the_requester_is_followed_up_to_the_kind_that_the_rule_names() {
    let ns = shared().namespace("requester");
    for kind in ["Pod", "Job", "Deployment"] {
        let only = format!("match: {{name: '{}-.*'}}", kind.to_lowercase());
        ns.rule(secrets(&[&format!("{{requester: {{kind: {kind}}}}}")], &only));
    }
    ns.grant(&format!("system:serviceaccount:{ns}:default"), "create", "secrets");
    ns.make("job/work");
    ns.make("deployment/web");
    let pod = |selector| eventually("its Pod exists", || ns.select("pod", selector).pop());
    let (worker, server) = (pod("job-name=work"), pod("app=web"));
    let owners = |pod: &Value, target| ns.as_pod(pod.name()).make(target).owners();

    assert_eq!(owners(&worker, "secret/pod-a"), [worker.id()]);
    assert_eq!(owners(&worker, "secret/job-a"), ["Job/work"]);
    assert_eq!(owners(&server, "secret/deployment-a"), ["Deployment/web"]);
    assert_eq!(owners(&server, "secret/job-none"), NONE);

    ns.delete("job/work");
    ns.wait_gone("secret/pod-a");
    ns.wait_gone("secret/job-a");
    assert_eq!(ns.names("secret"), ["deployment-a", "job-none"]);
}

#[test]
fn only_a_pod_of_the_same_namespace_is_a_requester() {
    let (ns, far) = (shared().namespace("home"), shared().namespace("visitor"));
    ns.rule(secrets(&["{requester: {kind: Pod}}"], EAGER));
    for namespace in [&ns, &far] {
        namespace.make("pod/p");
        ns.grant(&format!("system:serviceaccount:{namespace}:default"), "create", "secrets");
    }

    assert_eq!(ns.as_pod("p").make("secret/local").owners(), ["Pod/p"]);
    assert_eq!(far.as_pod("p").within(&ns.name).make("secret/foreign").owners(), NONE);
    assert_eq!(ns.as_service_account("default").make("secret/unbound").owners(), NONE);
    assert_eq!(ns.make("secret/human").owners(), NONE);
    ns.wait_verdict("secret/human", "{state: notJudged, action: none}");
}

#[test]
fn a_reference_is_never_to_an_owner_that_was_just_replaced() {
    let ns = shared().namespace("replaced");
    ns.rule(secrets(&[WIDGET], "{}"));
    for round in 0..10 {
        let (widget, secret) = (format!("widget/w{round}"), format!("secret/w{round}"));
        ns.make(&widget);
        // Gives any cache the chance to remember the first one.
        assert_eq!(ns.dry_create(ns.object(&secret)).ok().owners().len(), 1);
        ns.delete(&widget);
        let successor = ns.make(&widget);
        assert_eq!(ns.make(&secret)["metadata"]["ownerReferences"], json!([successor.reference()]));
    }
    ns.flush_garbage();
    assert_eq!(ns.names("secret").len(), 10);
}
