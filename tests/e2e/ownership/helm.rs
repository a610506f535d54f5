//! Releases of plain Helm as owners, and the hooks that they leave behind.

use super::kit::*;
use crate::support::{cases::Cozystack, *};

const CHART: &str = "tests/e2e/ownership/hooks-chart";

fn install(ns: &Api, release: &str, hooks: &str) -> Run {
    ns.helm(format!("install {release} --set hooks={{{hooks}}}")).arg(repository(CHART))
}

/// A finished hook of a release that was there when it was made, and is gone.
fn collect_a_finished_hook(ns: &Namespace) {
    ns.make_with(
        "secret/sh.helm.release.v1.control.v1",
        "metadata: {labels: {owner: helm, name: control, version: '1'}}",
    );
    ns.make_with(
        "job/control",
        "metadata: {annotations: {helm.sh/hook: post-install}, labels: {app.kubernetes.io/instance: control}}",
    );
    ns.finish_job("control");
    ns.delete("secret/sh.helm.release.v1.control.v1");
    ns.wait_gone("job/control");
}

#[test]
fn cozystack_under_plain_helm_leaves_nothing_behind() {
    let ns = shared().namespace("plain-helm");
    ns.preset("cert-manager");
    ns.quick_preset("helm-hooks", "1s");
    let cozystack = Cozystack::start(&ns);
    cozystack.helm_install("");
    ns.wait_tracked("job/tenant-oidc-bootstrap");

    ns.helm("uninstall tenant").ok();
    eventually("all three are gone", || cozystack.leftovers().is_empty());
}

#[test]
fn delete_hooks_run_to_their_end_and_are_then_collected() {
    let ns = shared().namespace("delete-hooks");
    ns.quick_preset("helm-hooks", "1s");
    install(&ns, "r", "pre-delete,post-delete").ok();

    let uninstall = ns.helm("uninstall r").spawn();
    ns.finish_job("r-pre-delete");
    ns.wait_for("job/r-post-delete", |_| true);
    collect_a_finished_hook(&ns);
    ns.wait_tracked("job/r-pre-delete");
    ns.finish_job("r-post-delete");
    uninstall.wait().ok();

    eventually("the hooks are gone", || ns.names("job").is_empty());
}

#[test]
fn a_delete_hook_that_helm_gave_up_on_still_runs_to_its_end() {
    let ns = shared().namespace("slow-hook");
    ns.quick_preset("helm-hooks", "1s");
    install(&ns, "r", "post-delete").ok();

    // Helm 3 and 4 word the time-out differently.
    ns.helm("uninstall r --timeout 2s").fails(1, "Error");
    assert_eq!(ns.names("secret"), NONE);
    ns.wait_kept_for("job/r-post-delete", "Job");

    ns.finish_job("r-post-delete");
    ns.wait_gone("job/r-post-delete");
}

#[test]
fn a_delete_hook_outlasts_the_flux_release_that_is_being_deleted() {
    let ns = shared().namespace("flux-hook");
    ns.quick_preset("helm-hooks", "1s");
    ns.finalized("helmrelease/r");
    ns.try_delete_with("helmrelease/r", "propagationPolicy: Foreground").ok();
    let labels = json!({"app.kubernetes.io/instance": "r", "helm.toolkit.fluxcd.io/name": "r", "helm.toolkit.fluxcd.io/namespace": ns.name});
    ns.make_with(
        "job/r-cleanup",
        json!({"metadata": {"annotations": {"helm.sh/hook": "pre-delete"}, "labels": labels}}),
    );
    ns.finish_job("r-cleanup");

    collect_a_finished_hook(&ns);
    ns.wait_tracked("job/r-cleanup");

    ns.patch("helmrelease/r", "metadata: {finalizers: null}");
    ns.wait_gone("job/r-cleanup");
}

#[test]
fn a_hook_that_no_release_ever_owned_stays() {
    let ns = shared().namespace("templated");
    ns.quick_preset("helm-hooks", "1s");
    ns.apply(ns.helm("template r --set hooks={post-install}").arg(repository(CHART)).ok());
    ns.finish_job("r-post-install");

    collect_a_finished_hook(&ns);
    ns.wait_verdict("job/r-post-install", KEPT_FOR_GOOD);
}

#[test]
fn certgens_secret_goes_with_the_release_and_not_with_the_job_that_made_it() {
    let ns = shared().namespace("certgen");
    ns.rule(secrets(
        &["{helmRelease: {name: $(release)}}"],
        &format!("{{match: {{name: '(?P<release>.+)-admission'}}, {EAGER}}}"),
    ));
    let helm = install(&ns, "r", "pre-install").spawn();
    ns.wait_for("job/r-pre-install", |_| true);
    ns.make("secret/r-admission");
    ns.finish_job("r-pre-install");
    helm.wait().ok();

    ns.delete("job/r-pre-install");
    // The record that was there at first is pruned.
    for _ in 0..2 {
        ns.helm("upgrade r --history-max 1").arg(repository(CHART)).ok();
    }
    ns.collect_control("secret/control-admission");
    ns.wait_tracked("secret/r-admission");

    // A rollback would need it.
    ns.helm("uninstall r --keep-history").ok();
    ns.wait_found("secret/r-admission", "owned", "history");
    ns.helm("uninstall r").ok();
    ns.wait_gone("secret/r-admission");
}

#[test]
fn records_may_be_config_maps_in_another_namespace() {
    let (ns, storage) = (shared().namespace("target"), shared().namespace("storage"));
    ns.rule(secrets(&[&format!("{{helmRelease: {{name: $(name), namespace: {storage}}}}}")], PROMPT));
    install(&storage, "r", "test").env("HELM_DRIVER", "configmap").ok();
    ns.make("secret/r");
    ns.wait_tracked("secret/r");

    storage.helm("uninstall r").env("HELM_DRIVER", "configmap").ok();
    ns.wait_gone("secret/r");
}
