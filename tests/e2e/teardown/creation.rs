//! A drain lets cleanup create what it needs, and refuses what would undo it.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use super::steps::*;
use crate::support::*;

#[test]
fn cleanup_can_create_what_it_needs_and_nothing_drained_comes_back() {
    let ns = shared().namespace("create");
    ns.finalized("widget/gone");
    ns.finalized_with("secret/gone", in_wave("-1"));
    let slow = ns.finalized_with("gadget/slow", in_wave("1"));
    let later = ns.finalized_with("raycluster/later", in_wave("2"));
    ns.start_teardown();
    ns.clean_up("secret/gone");
    ns.clean_up("widget/gone");
    ns.wait_deleting("gadget/slow");

    ns.try_token("default").ok();
    for target in ["pod/a", "job/a", "secret/a", "configmap/a", "serviceaccount/a", "role/a", "gizmo/a"] {
        ns.make(target);
    }
    ns.make_with("widget/helper", owned_by(&slow));

    for target in ["widget/gone", "secret/gone", "widget/another"] {
        assert_mentions(&ns.try_make(target).denied(403), &[&format!("orderly status {ns}")]);
    }
    ns.try_make_with("widget/of-a-living-owner", owned_by(&later)).denied(403);
    shared().namespace("bystander").make("widget/gone");
}

#[test]
fn a_gitops_loop_cannot_put_an_object_back() {
    let ns = shared().namespace("gitops");
    let desired = ns.finalized("widget/app");
    ns.finalized_with("gadget/last", in_wave("1"));
    let refusals = Arc::new(AtomicUsize::new(0));
    let manifest = merged(ns.object("widget/app"), with_finalizers(&desired.finalizers()));
    let (api, counter) = (Api::clone(&ns), refusals.clone());
    let _sync = repeat(move || {
        if !api.exists("widget/app") && api.try_apply_as("gitops", &manifest).code == 403 {
            counter.fetch_add(1, Ordering::Relaxed);
        }
    });
    let operator = ns.operator("widget", |api, _| api.try_token("default").check());

    ns.start_teardown();

    eventually("the loop keeps trying", || refusals.load(Ordering::Relaxed) >= 3);
    ns.clean_up("gadget/last");
    ns.wait_phase("Completed");
    assert_eq!(operator.cleaned(), ["Widget/app"]);
}

fn is_refused_as_terminating(reply: &Reply) -> bool {
    reply.code == 403 && reply.json()["details"]["causes"][0]["reason"] == "NamespaceTerminating"
}

#[test]
fn what_would_only_be_destroyed_is_refused_as_a_terminating_namespace_refuses_it() {
    let (ns, plain) = (shared().namespace("new"), plain_namespace(shared(), "new"));
    let become_blocked = ns.slow_clock(&["blockedAfter"]);
    let slow = ns.finalized("widget/slow");
    plain.finalized("widget/slow");
    ns.start_teardown();
    plain.delete_once().ok();
    ns.wait_deleting("widget/slow");
    let helm = json!({"metadata": {"labels": {"owner": "helm"}}});

    for target in ["deployment/a", "statefulset/a", "persistentvolumeclaim/a", "secret/sh.helm.release.v1.a.v1"] {
        for ns in [&ns, &plain] {
            let dry_run = || ns.dry_create(merged(ns.object(target), &helm));
            eventually(&format!("{target} is refused"), || is_refused_as_terminating(&dry_run()));
            assert_mentions(&dry_run().message(), &["is being terminated"]);
        }
    }
    ns.make("job/cleanup");
    ns.make_with("deployment/for-the-cleanup", owned_by(&slow));

    become_blocked();
    ns.wait_blocked("Widget/slow", "");
    let restored = ns.try_make("deployment/operator");
    restored.ok();
    assert_mentions(&restored.warnings().concat(), &["a new Deployment would be destroyed"]);
}

#[test]
fn a_cleanup_that_creates_a_last_object_ends_whether_that_is_let_in_or_refused() {
    let cases = [
        (plain_namespace(shared(), "last"), "0"),
        (shared().namespace("last"), "0"),
        (shared().namespace("last"), "1"),
    ];
    for (ns, wave) in cases {
        ns.finalized_with("widget/store", in_wave(wave));
        ns.finalized("gadget/bucket");
        let stores = ns.operator("widget", |api, _| {
            let reply = api.try_make("gadget/last");
            if is_refused_as_terminating(&reply) { Ok(()) } else { reply.check() }
        });
        let _buckets = ns.operator("gadget", |_, _| Ok(()));

        ns.kubectl(format!("delete namespace {ns} --wait=false")).ok();

        eventually("the store is cleaned up", || stores.cleaned() == ["Widget/store"]);
    }
}

#[test]
fn no_webhook_rule_has_a_wildcard_for_both_groups_and_resources() {
    for kind in ["mutating", "validating"] {
        let configuration = shared().get(&format!("{kind}webhookconfiguration/orderly"));
        let rules: Vec<_> = configuration.items("/webhooks").iter().flat_map(|entry| entry.items("/rules")).collect();
        assert!(!rules.is_empty());
        for rule in rules {
            assert!(!["/apiGroups", "/resources"].iter().all(|list| rule.items(list).contains(&json!("*"))), "{rule}");
        }
    }
}

#[test]
fn what_a_person_applies_to_a_namespace_that_is_going_is_refused() {
    super::steps::beside_plain(|ns, has_orderly| {
        ns.finalized("widget/slow");
        if has_orderly {
            ns.start_teardown();
        } else {
            ns.delete(&ns.target());
        }

        eventually("the apply is refused", || {
            let secret = ns.object(&format!("secret/{}", unique("new")));
            ns.kubectl("apply -f -").stdin(secret.to_string()).output().says("is being terminated")
        });
        ns.clean_up("widget/slow");
    });
}

#[test]
fn an_operator_elsewhere_may_make_its_cleanup_job_with_kubectl_and_a_pipeline_may_not() {
    let ns = shared().namespace("create");
    let account = |name: &str, groups: Value| {
        ns.make_with(
            &format!("role/{name}"),
            json!({"rules": [{"apiGroups": groups, "resources": ["*"], "verbs": ["*"]}]}),
        );
        let subject = json!({"kind": "ServiceAccount", "namespace": "elsewhere", "name": name});
        ns.make_with(
            &format!("rolebinding/{name}"),
            json!({"roleRef": {"kind": "Role", "name": name}, "subjects": [subject]}),
        );
        ns.as_user(&format!("system:serviceaccount:elsewhere:{name}"))
    };
    let (operator, pipeline) =
        (account("operator", json!(["test.orderly.dev", "batch", ""])), account("pipeline", json!(["*"])));
    ns.finalized("widget/slow");
    ns.start_teardown();
    ns.wait_deleting("widget/slow");
    let create = |api: &Api, kind: &str| {
        let object = ns.object(&format!("{kind}/{}", unique("new")));
        api.request("POST", &format!("{}?fieldManager=kubectl-create", ns.path(kind)), &object)
    };

    eventually("the pipeline is refused", || create(&pipeline, "job").message().contains("is being terminated"));
    assert_mentions(&create(&operator, "secret").denied(403), &["is being terminated"]);
    create(&operator, "job").ok();
    ns.clean_up("widget/slow");
}
