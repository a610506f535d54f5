//! A cleanup's operator outlasts it: the workload, its account and rights, what it mounts, its Service and its namespace.

use super::super::steps::{plain_namespace, running_as};
use super::*;

#[test]
fn an_operator_that_is_deleted_just_after_its_resource_finishes_the_cleanup_and_then_goes() {
    beside_plain(|ns, has_orderly| {
        let client = administrator(ns);
        install_operator(ns, ns);
        ns.make("deployment/bystander");
        ns.finalized("widget/a");

        client.delete("widget/a");
        client.delete("deployment/bystander");
        let codes = OPERATOR
            .map(|target| client.request("DELETE", &format!("{}?timeout=2s", ns.path(target)), &Value::Null).code);

        assert_eq!(codes, [if has_orderly { 429 } else { 200 }; 6]);
        assert_eq!(are_alive(ns, &OPERATOR).is_ok(), has_orderly);
        finish(ns, "widget/a");
        for target in OPERATOR {
            ns.wait_gone(target);
        }
    });
}

#[test]
fn the_operators_namespace_waits_too_and_is_then_drained() {
    beside_plain(|ns, has_orderly| {
        let home = if has_orderly { shared().namespace("operator") } else { plain_namespace(shared(), "operator") };
        let client = administrator(ns);
        install_operator(&home, ns);
        ns.finalized("widget/a");
        home.finalized("gadget/own");

        client.delete("widget/a");
        let reply = client.try_delete(&home.target());

        assert_eq!(home.is_active(), has_orderly);
        if has_orderly {
            assert!(reply.denied(429).contains("is held until the cleanup of Widget/a"), "{reply}");
            assert!(!home.exists(&home.teardown()));
        }
        finish(ns, "widget/a");
        home.wait_deleting("gadget/own");
        assert_eq!(home.is_active(), has_orderly);
        home.clean_up("gadget/own");
        home.wait_deleted();
    });
}

#[test]
fn a_held_namespace_stays_if_something_is_installed_in_it_meanwhile() {
    let (ns, home) = (shared().namespace("holds"), shared().namespace("operator"));
    let client = ns.as_member(&format!("system:serviceaccount:{ns}:kustomize-controller"), &["system:masters"]);
    install_operator(&home, &ns);
    ns.finalized("widget/a");
    client.delete("widget/a");
    client.try_delete(&home.target()).denied(409);

    let asked: jiff::Timestamp = ns.get(&held_deletion(&ns, &home.target())).text("/spec/requestedAt").parse().unwrap();
    eventually("the second is over", || jiff::Timestamp::now().as_second() > asked.as_second());
    home.make("configmap/new");
    finish(&ns, "widget/a");

    wait_unlabelled(&home, &home.target());
    assert!(home.is_active());
}

#[test]
fn no_rollout_scale_down_or_eviction_is_held_and_nothing_is_left_on_the_workload() {
    let ns = shared().namespace("holds");
    let client = administrator(&ns);
    install_operator(&ns, &ns);
    let pod = || eventually("it has a Pod", || ns.list("pod").pop());
    let first = pod();
    ns.finalized("widget/a");
    client.delete("widget/a");
    assert!(is_held(&client, "deployment/operator"));

    let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": first.name()}});
    client.request("POST", &ns.path(&format!("pod/{}/eviction", first.name())), &eviction).ok();
    client.kubectl("rollout restart deployment/operator").ok();
    eventually("there is a second ReplicaSet", || ns.list("replicaset").len() == 2);
    client.delete(&format!("replicaset/{}", ns.names("replicaset")[0]));
    client.kubectl("scale deployment/operator --replicas=0").ok();
    eventually("no Pod is left", || ns.list("pod").is_empty());

    finish(&ns, "widget/a");
    wait_unlabelled(&ns, "deployment/operator");
    eventually("no copy is left", || ns.list("replicaset").iter().all(|it| it.annotation(HELD_FOR).is_empty()));
}

#[test]
fn a_change_of_status_does_not_call_off_a_held_delete_and_one_of_the_spec_does() {
    for (is_edited, patch) in [(false, "status: {collisionCount: 1}"), (true, "spec: {minReadySeconds: 1}")] {
        let ns = shared().namespace("holds");
        let client = controller(&ns, "kustomize-controller");
        install_operator(&ns, &ns);
        ns.finalized("widget/a");
        client.delete("widget/a");
        client.try_delete("deployment/operator").denied(409);

        ns.patch(if is_edited { "deployment/operator" } else { "deployment/operator/status" }, patch);
        finish(&ns, "widget/a");

        if is_edited { wait_unlabelled(&ns, "deployment/operator") } else { ns.wait_gone("deployment/operator") }
    }
}

#[test]
fn among_accounts_that_may_do_anything_the_field_manager_tells_the_operator() {
    let ns = shared().namespace("holds");
    for name in ["widget-operator", "dashboard"] {
        controller(&ns, name);
        ns.make_with(&format!("deployment/{name}"), running_as(name));
    }
    let finalizer = json!({"metadata": {"finalizers": [FINALIZER]}});
    ns.try_apply_as("widget-operator", merged(ns.object("widget/a"), finalizer)).ok();

    let client = administrator(&ns);
    client.delete("widget/a");

    assert_eq!(["deployment/widget-operator", "deployment/dashboard"].map(|it| is_held(&client, it)), [true, false]);
}

#[test]
fn an_operator_is_not_held_up_by_its_own_deletions() {
    let ns = shared().namespace("holds");
    install_operator(&ns, &ns);
    ns.grant(&format!("system:serviceaccount:{ns}:operator"), "delete", "secrets");
    ns.make("secret/key");
    widget_naming(&ns, "child", "key");

    let operator = ns.as_service_account("operator");
    operator.delete("widget/child");

    operator.delete("secret/key");
}

#[test]
fn a_tenants_deletion_leaves_no_mark_on_an_operator_that_they_may_not_delete() {
    let (ns, home) = (shared().namespace("holds"), shared().namespace("operator"));
    install_operator(&home, &ns);
    ns.finalized("widget/a");

    let tenant = controller(&ns, "tenant");
    tenant.delete("widget/a");

    assert!(is_held(&tenant, "rolebinding/operator"));
    for target in OPERATOR.into_iter().chain([&*home.target()]) {
        assert_eq!(home.get(target).label(HELD), "", "{target}");
    }
}

#[test]
fn an_installers_controller_is_not_kept_alive() {
    let ns = shared().namespace("holds");
    ns.make("serviceaccount/renamed");
    let rules = "rules: [{apiGroups: [kustomize.toolkit.fluxcd.io], resources: ['*'], verbs: ['*']}]";
    ns.make_with("role/flux", rules);
    ns.make_with(
        "rolebinding/flux",
        "{roleRef: {kind: Role, name: flux}, subjects: [{kind: ServiceAccount, name: renamed}]}",
    );
    ns.make_with("deployment/renamed", running_as("renamed"));
    ns.finalized_with("kustomization/production", "spec: {prune: true}");

    ns.delete("kustomization/production");

    ns.delete("deployment/renamed");
}
