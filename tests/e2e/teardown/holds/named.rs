//! What a spec names is held, of any kind, and so is what that names in turn.

use super::*;

#[test]
fn twelve_secrets_an_optional_one_and_a_store_with_its_token_outlast_the_cleanup() {
    beside_plain(|ns, has_orderly| {
        let client = controller(ns, "kustomize-controller");
        let names: Vec<String> = (0..12).map(|number| format!("s{number}")).collect();
        let mut needed: Vec<String> = names.iter().map(|name| format!("secret/{name}")).collect();
        needed.extend(["secret/optional", "secret/token", "configmap/settings"].map(String::from));
        for target in &needed {
            ns.make(target);
        }
        ns.make_with("gadget/store", "spec: {auth: {tokenSecretRef: {name: token}}}");
        needed.push("gadget/store".into());
        let secrets: Vec<Value> = names.iter().map(|name| json!({"secretRef": {"name": name}})).collect();
        let more = "spec: {caSecretRef: {name: optional, optional: true}, configMapName: settings, storeRefs: [{kind: Gadget, name: store}]}";
        ns.finalized_with("widget/push", merged(json!({"spec": {"data": secrets}}), more));

        client.delete("widget/push");

        for target in &needed {
            assert_eq!(client.try_delete(target).code, if has_orderly { 409 } else { 200 }, "{target}");
        }
        finish(ns, "widget/push");
        for target in &needed {
            ns.wait_gone(target);
        }
    });
}

#[test]
fn a_store_with_a_cleanup_of_its_own_goes_second_and_its_token_last() {
    let ns = shared().namespace("holds");
    let client = controller(&ns, "kustomize-controller");
    ns.make("secret/token");
    ns.finalized_with("gadget/store", "spec: {tokenSecretRef: {name: token}}");
    ns.finalized_with("widget/push", "spec: {gadgetRef: {name: store}}");
    client.delete("widget/push");
    for target in ["gadget/store", "secret/token"] {
        client.try_delete(target).denied(409);
    }

    // Its operator marks it as in use, as that of External Secrets does.
    ns.patch("gadget/store", json!({"metadata": {"finalizers": [FINALIZER, "test.orderly.dev/in-use"]}}));
    finish(&ns, "widget/push");

    ns.wait_deleting("gadget/store");
    assert!(is_held(&client, "secret/token"));
    finish(&ns, "gadget/store");
    ns.wait_gone("secret/token");
}

#[test]
fn a_store_that_is_not_deleted_loses_its_label() {
    let ns = shared().namespace("holds");
    ns.make("gizmo/store");
    ns.finalized_with("widget/push", "spec: {gizmoRef: {name: store}}");
    ns.delete("widget/push");
    assert!(ns.orderly("status widget/push -o json").json().items("/heldForIt").iter().any(|it| it["kind"] == "Gizmo"));

    finish(&ns, "widget/push");

    wait_unlabelled(&ns, "gizmo/store");
}

#[test]
fn an_object_for_which_an_operator_makes_pods_is_not_written_to() {
    let ns = shared().namespace("holds");
    let described = ns.make_with("gadget/described", "spec: {cluster: {replicas: 3}}");
    let owner = ns.make("gadget/owner");
    ns.make_with("statefulset/db", owned_by(&owner));
    ns.finalized_with("widget/backup", "spec: {gadgetRefs: [{name: described}, {name: owner}]}");

    ns.delete("widget/backup");

    assert_eq!([ns.get("gadget/described"), ns.get("gadget/owner")], [described, owner]);
}

#[test]
fn a_helm_release_does_not_hold_what_its_own_uninstall_deletes() {
    let ns = shared().namespace("holds");
    let labels = json!({"helm.toolkit.fluxcd.io/name": "app", "helm.toolkit.fluxcd.io/namespace": ns.name});
    ns.make_with("serviceaccount/app", json!({"metadata": {"labels": labels}}));
    ns.make("serviceaccount/tenant");
    ns.finalized_with("helmrelease/app", "spec: {serviceAccountName: tenant, values: {serviceAccount: {name: app}}}");

    ns.delete("helmrelease/app");

    assert_eq!(["serviceaccount/app", "serviceaccount/tenant"].map(|target| is_held(&ns, target)), [false, true]);
}

#[test]
fn two_objects_that_name_each_other_do_not_hold_each_other() {
    let ns = shared().namespace("holds");
    ns.finalized_with("widget/a", "spec: {gadgetRef: {name: b}}");
    ns.finalized_with("gadget/b", "spec: {widgetRef: {name: a}}");

    ns.delete("widget/a");

    ns.delete("gadget/b");
}

#[test]
fn what_a_policy_says_that_it_names_is_held() {
    let ns = shared().namespace("holds");
    let kinds = "from: {group: test.orderly.dev, kind: Widget}, to: {group: test.orderly.dev, kind: Gadget}";
    ns.policy(format!("references: [{{{kinds}, path: spec.login.as, toPath: spec.alias}}]"));
    ns.make_with("gadget/meant", "spec: {alias: admin}");
    ns.make_with("gadget/other", "spec: {alias: guest}");
    ns.finalized_with("widget/a", "spec: {login: {as: admin}}");

    ns.delete("widget/a");

    assert_eq!(["gadget/meant", "gadget/other"].map(|target| is_held(&ns, target)), [true, false]);
}

#[test]
fn an_application_holds_its_project_and_its_cluster_but_not_what_it_removes_itself() {
    let ns = shared().namespace("holds");
    let argo = controller(&ns, "argocd-application-controller");
    ns.make_with("secret/edge", "metadata: {labels: {argocd.argoproj.io/secret-type: cluster}}");
    for (name, server) in [("remote", "https://edge"), ("own", "https://kubernetes.default.svc")] {
        ns.make(&format!("appproject/{name}"));
        let target = format!("application/{name}");
        let metadata = json!({"finalizers": ["resources-finalizer.argocd.argoproj.io"]});
        ns.make_with(
            &target,
            json!({"metadata": metadata, "spec": {"project": name, "destination": {"server": server}}}),
        );
        let project = json!({"group": "argoproj.io", "kind": "AppProject", "namespace": ns.name, "name": "own"});
        ns.patch(&format!("{target}/status"), json!({"status": {"resources": [project]}}));
        argo.delete(&target);
    }

    let held = ["appproject/remote", "secret/edge", "appproject/own"].map(|target| is_held(&argo, target));

    assert_eq!(held, [true, true, false]);
}
