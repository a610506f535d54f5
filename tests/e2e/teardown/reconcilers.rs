//! Flux and Argo CD have few workers, and come back by themselves. `gitops` has the same with the real ones.

use super::steps::*;
use crate::support::*;

/// A ServiceAccount with this name that may do anything.
fn account(name: &str) -> Api {
    let home = shared().namespace("controllers");
    home.make(&format!("serviceaccount/{name}"));
    let (subject, binding) = (json!({"kind": "ServiceAccount", "namespace": home.name, "name": name}), unique("admin"));
    let role = json!({"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "cluster-admin"});
    home.make_with(&format!("clusterrolebinding/{binding}"), json!({"roleRef": role, "subjects": [subject]}));
    let api = home.as_service_account(name);
    eventually("the binding works", || api.try_get(&home.target()).check());
    api
}

#[test]
fn a_reconciler_gets_a_conflict_and_orderly_finishes_what_it_asked_for() {
    for (name, code) in [
        ("kustomize-controller", 409),
        ("argocd-application-controller", 409),
        ("argocd-manager", 409),
        ("pipeline", 429),
    ] {
        let (ns, client) = (shared().namespace("reconciled"), account(name));
        let client = client.within(&ns.name);
        let policy = if name.starts_with("argocd") { "Foreground" } else { "Background" };
        let delete = |target: &str| client.try_delete_with(target, json!({"propagationPolicy": policy}));
        ns.make("secret/key");
        ns.finalized_with("widget/held", "spec: {secretRef: {name: key}}");
        delete("widget/held").ok();
        assert_mentions(&delete("secret/key").denied(code), &["Widget/held"]);
        ns.clean_up("widget/held");
        ns.wait_gone("secret/key");

        if code == 409 {
            ns.finalized("widget/drained");
            for _ in 0..2 {
                let reply = delete(&ns.target());
                assert!(reply.denied(409).contains("being drained") && !reply.headers.contains_key("retry-after"));
            }
            ns.wait_deleting("widget/drained");
            ns.clean_up("widget/drained");
            ns.wait_deleted();
        }
    }
}

#[test]
fn an_installer_that_deletes_its_own_namespace_goes_with_it_whichever_is_deleted_first() {
    for is_installer_first in [true, false] {
        beside_plain(|ns, has_orderly| {
            ns.policy("widenAfter: 1h");
            ns.finalized("widget/app");
            ns.finalized_with("kustomization/apps", "spec: {prune: true}");
            let entries = json!([{"id": format!("_{ns}__Namespace")}]);
            ns.patch("kustomization/apps/status", json!({"status": {"inventory": {"entries": entries}}}));
            let (flux, target) = (account("kustomize-controller"), ns.target());
            let _installer = ns.operator("kustomization", move |_, _| flux.try_delete(&target).check());
            let operator = ns.operator("widget", |_, _| Ok(()));

            if is_installer_first {
                ns.delete("kustomization/apps");
            } else {
                ns.kubectl(format!("delete namespace {ns} --wait=false")).ok();
            }

            ns.wait_deleted();
            assert_eq!(operator.cleaned(), ["Widget/app"]);
            if has_orderly {
                ns.wait_phase("Completed");
            }
        });
    }
}
