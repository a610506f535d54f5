//! The many ways in which a namespace gets deleted.

use std::fs;

use super::{hook::*, steps::*};
use crate::support::*;

fn needing_a_token(api: &Api) -> Operator {
    api.operator("widget", |api, _| api.try_token("default").check())
}

fn start_as_tenant(ns: &Namespace) {
    ns.start_teardown_as(&ns.as_user("tenant"), "{}");
}

#[test]
fn helm_uninstall() {
    let (home, name) = (shared().namespace("releases"), unique("charted"));
    let chart = scratch_dir();
    fs::create_dir(chart.join("templates")).unwrap();
    fs::write(chart.join("Chart.yaml"), "{apiVersion: v2, name: tenant, version: 1.0.0}").unwrap();
    fs::write(chart.join("templates/namespace.yaml"), home.object(&format!("namespace/{name}")).to_string()).unwrap();
    home.helm("install tenant").arg(&chart).ok();
    let ns = home.existing_namespace(&name);
    ns.finalized("widget/a");
    let operator = needing_a_token(&ns);

    home.helm("uninstall tenant").ok();

    assert!(!ns.is_active());
    assert_eq!(operator.cleaned(), ["Widget/a"]);
}

#[test]
fn kubectl_delete_of_a_file_that_begins_with_the_namespace() {
    let ns = shared().namespace("file");
    ns.finalized("widget/a");
    ns.make("secret/credentials");
    let operator =
        ns.operator("widget", |api, _| api.try_get("secret/credentials").check().and(api.try_token("default").check()));
    let items = [ns.object(&ns.target()), ns.object("secret/credentials")];
    let file = scratch_file("app.json", json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string());

    ns.kubectl("delete --filename").arg(file).ok();

    assert!(!ns.exists(&ns.target()));
    assert_eq!(operator.cleaned(), ["Widget/a"]);
}

#[test]
fn a_user_whose_only_right_is_a_role_binding_that_the_drain_takes() {
    let ns = shared().namespace("tenant");
    let binding = format!("rolebinding/{}", ns.grant("tenant", "delete", "namespaces"));
    ns.patch(&binding, with_finalizers(&[FINALIZER]));
    ns.finalized("widget/a");

    start_as_tenant(&ns);

    let operator = ns.operator("widget,rolebinding", |api, _| api.try_token("default").check());
    assert_eq!(ns.wait_phase("Completed")["spec"]["requester"]["username"], "tenant");
    assert_eq!(operator.cleaned().len(), 2);
}

#[test]
fn a_user_who_keeps_the_role_binding_is_the_one_who_finishes() {
    let ns = shared().namespace("tenant");
    ns.grant("tenant", "delete", "namespaces");
    ns.finalized("widget/a");
    let _only_the_tenant = Hook::judging(&ns, "DELETE namespaces", |request| {
        (request["userInfo"]["username"] != "tenant").then_some("only the tenant may")
    });
    start_as_tenant(&ns);

    ns.clean_up("widget/a");

    ns.wait_released();
}

#[test]
fn a_cleanup_may_remove_the_requesters_own_role_binding() {
    for has_webhook in [false, true] {
        let ns = shared().namespace("revoked");
        let binding = format!("rolebinding/{}", ns.grant("tenant", "delete", "namespaces"));
        ns.finalized("widget/a");
        let _other = has_webhook.then(|| Hook::judging(&ns, "DELETE namespaces", |_| None));
        let tenant = ns.as_user("tenant");
        start_as_tenant(&ns);
        ns.wait_deleting("widget/a");

        ns.delete(&binding);
        eventually("the right is gone", || tenant.try_delete_with(&ns.target(), "dryRun: [All]").code == 403);
        ns.clean_up("widget/a");

        ns.wait_released();
    }
}

#[test]
fn one_delete_with_no_retry_outlasts_a_cleanup_of_12_seconds() {
    let ns = shared().namespace("once");
    ns.finalized("widget/a");
    let mut first_seen = None;
    let operator = ns.operator("widget", move |api, _| {
        let is_done = first_seen.get_or_insert_with(Instant::now).elapsed() > secs(12);
        if is_done { api.try_token("default").check() } else { Err("still at work".into()) }
    });

    assert_eq!(ns.delete_once().code, 200);

    assert_eq!(operator.cleaned(), ["Widget/a"]);
}

#[test]
fn the_final_delete_is_left_to_a_client_that_is_expected_back_but_not_for_ever() {
    for comes_back in [true, false] {
        let ns = shared().namespace("expected");
        ns.finalized("widget/a");
        ns.start_teardown();
        let expect_until = |seconds| {
            let until = jiff::Timestamp::now() + secs(seconds);
            ns.patch(
                &ns.teardown(),
                json!({"metadata": {"annotations": {"orderly.dev/client-expected-until": until}}}),
            );
        };
        expect_until(100);

        ns.clean_up("widget/a");

        ns.wait_for(&ns.teardown(), |teardown| teardown["status"]["releasedAt"].is_string());
        ns.assert_spared(&[]);
        if comes_back {
            ns.try_delete_namespace().ok();
        } else {
            expect_until(1);
        }
        ns.wait_phase("Completed");
    }
}

#[test]
#[ignore = "takes ten minutes: cargo test --test e2e ten_minutes -- --ignored"]
fn kubectl_waits_out_a_cleanup_of_ten_minutes() {
    let ns = shared().namespace("long");
    ns.policy("{blockedAfter: 15m}");
    ns.finalized("widget/a");
    let kubectl = ns.kubectl(format!("delete namespace {ns}")).spawn();

    consistently(secs(595), "kubectl waits", || kubectl.is_running());
    ns.clean_up("widget/a");

    eventually_within(secs(120), "kubectl ends", || !kubectl.is_running());
    assert_mentions(&kubectl.wait().ok(), &["deleted"]);
}

#[test]
fn kubectl_is_told_why_a_drain_is_blocked_and_the_drain_goes_on() {
    let ns = impatient_namespace("told");
    ns.finalized("widget/a");

    let said = ns.kubectl(format!("delete namespace {ns}")).fails(1, "Widget/a").stderr;

    assert_mentions(&said, &["has not removed the finalizer", &format!("orderly status {ns}")]);
    ns.clean_up("widget/a");
    ns.wait_deleted();
}

#[test]
fn a_file_that_lists_what_was_drained_needs_ignore_not_found() {
    for flag in ["", "--ignore-not-found"] {
        let ns = shared().namespace("file");
        ns.finalized("widget/a");
        let _operator = needing_a_token(&ns);
        let items = [ns.object(&ns.target()), ns.object("widget/a")];
        let file = scratch_file("app.json", json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string());

        let kubectl = ns.kubectl(format!("delete --wait=false {flag} --filename")).arg(file);

        if flag.is_empty() {
            kubectl.fails(1, "NotFound");
        } else {
            kubectl.ok();
        }
        assert!(!ns.is_active());
    }
}

#[test]
fn twenty_by_the_garbage_collector_which_meanwhile_collects_elsewhere() {
    let cluster = private();
    let tenant = cluster.make("clusterwidget/tenant");
    let namespaces: Vec<_> = (0..20).map(|_| cluster.namespace_named(&unique("owned"), owned_by(&tenant))).collect();
    for ns in &namespaces {
        ns.finalized("widget/a");
    }
    let elsewhere = cluster.namespace("elsewhere");
    elsewhere.make_with("secret/dependent", owned_by(&elsewhere.make("configmap/owner")));

    cluster.delete("clusterwidget/tenant");

    for ns in &namespaces {
        ns.wait_deleting("widget/a");
    }
    elsewhere.delete("configmap/owner");
    // Far less than one hold, which is what a stalled collector would wait.
    eventually_within(secs(10), "the dependent is collected", || !elsewhere.exists("secret/dependent"));
    assert!(namespaces.iter().all(Namespace::is_active));
    let operator = needing_a_token(&cluster.within(""));
    for ns in &namespaces {
        ns.wait_phase("Completed");
    }
    assert_eq!(operator.cleaned().len(), 20);
}
