//! The ServiceAccounts, RBAC and ConfigMaps that Helm makes as hooks.

use super::kit::*;
use crate::support::*;

const HOOKS: [&str; 4] = ["serviceaccount/r-hook", "role/r-hook", "rolebinding/r-hook", "configmap/r-hook"];

fn install(ns: &Api, hook: &str) {
    let values = format!("--set hooks={{{hook}}} --set resources=true");
    ns.helm(format!("install r {values}")).arg(repository("tests/e2e/ownership/hooks-chart")).ok();
}

fn left(ns: &Api) -> Vec<&'static str> {
    HOOKS.into_iter().filter(|hook| ns.exists(hook)).collect()
}

#[test]
fn they_outlive_the_release_without_orderly_and_go_with_it_after_the_last_hook() {
    let (plain, ns) = (shared().namespace("hook-rbac"), shared().namespace("hook-rbac"));
    ns.quick_preset("helm-hooks", "1s");
    for ns in [&plain, &ns] {
        install(ns, "post-delete");
    }
    for hook in HOOKS {
        ns.wait_tracked(hook);
    }
    for ns in [&plain, &ns] {
        // The release is gone, and its hook still runs.
        ns.helm("uninstall r --timeout 2s").fails(1, "Error");
    }
    for hook in HOOKS {
        ns.wait_kept_for(hook, "Job/r-post-delete");
    }

    for ns in [&plain, &ns] {
        ns.finish_job("r-post-delete");
    }
    eventually("the hooks are gone", || left(&ns).is_empty());
    assert!(ns.exists("configmap/r-kept"));
    assert_eq!(left(&plain), HOOKS);
}

#[test]
fn rbac_stays_while_a_workload_or_another_binding_needs_it() {
    let (kept, bound) = (shared().namespace("kept-app"), shared().namespace("bound"));
    for ns in [&kept, &bound] {
        ns.quick_preset("helm-hooks", "1s");
        install(ns, "test");
        for hook in HOOKS {
            ns.wait_tracked(hook);
        }
    }
    kept.make_with("deployment/app", "spec: {template: {spec: {serviceAccountName: r-hook}}}");
    bound.make_with(
        "rolebinding/mine",
        "{roleRef: {kind: Role, name: r-hook}, subjects: [{kind: ServiceAccount, name: r-hook}]}",
    );

    for ns in [&kept, &bound] {
        ns.helm("uninstall r").ok();
        ns.wait_gone("configmap/r-hook");
    }
    for hook in ["role/r-hook", "rolebinding/r-hook"] {
        kept.wait_kept_for(hook, "Deployment/app");
    }
    bound.wait_gone("rolebinding/r-hook");
    for hook in ["role/r-hook", "serviceaccount/r-hook"] {
        bound.wait_kept_for(hook, "the binding mine");
    }
}

#[test]
fn under_flux_they_outlast_a_foreground_deletion_of_the_release() {
    let ns = shared().namespace("flux-rbac");
    ns.quick_preset("helm-hooks", "1s");
    let labels = json!({"helm.toolkit.fluxcd.io/name": "r", "helm.toolkit.fluxcd.io/namespace": ns.name});
    ns.finalized("helmrelease/r");
    ns.make_with(
        "role/r-hook",
        json!({"metadata": {"annotations": {"helm.sh/hook": "pre-install"}, "labels": labels}}),
    );
    ns.wait_tracked("role/r-hook");

    ns.try_delete_with("helmrelease/r", "propagationPolicy: Foreground").ok();
    ns.wait_for("helmrelease/r", |release| release.finalizers() == [FINALIZER]);
    ns.wait_tracked("role/r-hook");
    ns.patch("helmrelease/r", "metadata: {finalizers: null}");
    ns.wait_gone("role/r-hook");
}

#[test]
fn a_release_that_keeps_its_history_keeps_what_a_rollback_needs() {
    let (plain, ns) = (shared().namespace("history"), shared().namespace("history"));
    ns.quick_preset("helm-hooks", "1s");
    for ns in [&plain, &ns] {
        install(ns, "test");
        let hook = "metadata: {annotations: {helm.sh/hook: post-install}, labels: {app.kubernetes.io/instance: r}}";
        ns.make_with("job/migrate", hook);
        ns.finish_job("migrate");
    }
    for hook in HOOKS {
        ns.wait_tracked(hook);
    }
    for ns in [&plain, &ns] {
        ns.helm("uninstall r --keep-history").ok();
    }
    ns.wait_gone("job/migrate");
    for hook in HOOKS {
        ns.wait_found(hook, "owned", "history");
    }

    for ns in [&plain, &ns] {
        ns.helm("rollback r 1").ok();
        ns.make_with("pod/app", "spec: {serviceAccountName: r-hook}");
        assert_eq!(left(ns), HOOKS);
    }
}

#[test]
fn what_a_kept_resource_names_or_a_group_is_granted_stays() {
    let (plain, ns) = (shared().namespace("kept-resource"), shared().namespace("kept-resource"));
    ns.quick_preset("helm-hooks", "1s");
    for ns in [&plain, &ns] {
        install(ns, "test");
        let kept = "{metadata: {annotations: {helm.sh/resource-policy: keep}}, spec: {config: {name: r-hook}}}";
        ns.make_with("widget/database", kept);
        ns.patch("rolebinding/r-hook", "subjects: [{kind: Group, name: team}]");
    }
    for hook in HOOKS {
        ns.wait_tracked(hook);
    }
    for ns in [&plain, &ns] {
        ns.helm("uninstall r").ok();
    }

    ns.wait_kept_for("configmap/r-hook", "Widget/database");
    for hook in ["role/r-hook", "rolebinding/r-hook"] {
        ns.wait_kept_for(hook, "the group team");
    }
    assert_eq!(left(&ns), left(&plain));
    ns.delete("widget/database");
    ns.wait_gone("configmap/r-hook");
}
