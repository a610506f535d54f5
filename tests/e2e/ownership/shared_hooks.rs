//! A hook stays while any release lists it, whichever release its label names.

use super::kit::*;
use crate::support::*;

fn helm(ns: &Api, line: &str) -> Run {
    ns.helm(line).arg(repository("tests/e2e/ownership/shared-hooks-chart"))
}

fn hooks(name: &str) -> [String; 2] {
    ["configmap", "serviceaccount"].map(|kind| format!("{kind}/{name}"))
}

/// Waits until the collector has taken the hooks named `own`, and `release` alone keeps those named `shared`.
fn assert_only_own_go(plain: &Api, ns: &Api, release: &str) {
    for hook in hooks("own") {
        ns.wait_gone(&hook);
    }
    for hook in hooks("shared") {
        ns.wait_kept_for(&hook, release);
        assert!(plain.exists(&hook));
    }
}

fn wait_all_tracked(ns: &Api) {
    for hook in ["own", "shared"].into_iter().flat_map(hooks) {
        ns.wait_tracked(&hook);
    }
}

#[test]
fn hooks_from_another_namespace_outlive_a_namesake_of_their_release() {
    let [plain_home, plain, home, ns] = ["far-hooks"; 4].map(|prefix| shared().namespace(prefix));
    ns.quick_preset("helm-hooks", "1s");
    for (home, ns) in [(&plain_home, &plain), (&home, &ns)] {
        helm(home, &format!("install app --set names={{shared}} --set namespace={ns}")).ok();
        helm(ns, "install app --set names={own}").ok();
    }
    wait_all_tracked(&ns);
    for ns in [&plain, &ns] {
        ns.helm("uninstall app").ok();
    }
    assert_only_own_go(&plain, &ns, &format!("Helm release app in {home}"));

    // Only the newest record counts.
    helm(&home, "upgrade app --set names={other}").ok();
    for hook in hooks("shared") {
        ns.wait_gone(&hook);
    }
}

#[test]
fn a_hook_of_two_releases_goes_with_the_last_whatever_corrupt_records_there_are() {
    let [plain, ns] = ["shared-hook"; 2].map(|prefix| shared().namespace(prefix));
    ns.quick_preset("helm-hooks", "1s");
    for ns in [&plain, &ns] {
        let labels = "labels: {owner: helm, name: corrupt, version: '1', status: deployed}";
        ns.make_with("configmap/corrupt", format!("{{metadata: {{{labels}}}, data: {{release: nonsense}}}}"));
        helm(ns, "install a --set names={shared}").ok();
        helm(ns, "install b --set names={shared,own}").ok();
    }
    wait_all_tracked(&ns);
    for ns in [&plain, &ns] {
        ns.helm("uninstall a --keep-history").ok();
        ns.helm("uninstall b").ok();
    }
    assert_only_own_go(&plain, &ns, &format!("Helm release a in {ns}"));

    ns.helm("uninstall a").ok();
    for hook in hooks("shared") {
        ns.wait_gone(&hook);
    }
}

#[test]
fn a_hook_job_outlives_its_flux_release_while_helms_is_installed() {
    let [plain, ns] = ["listed-job"; 2].map(|prefix| shared().namespace(prefix));
    let rule = preset("helm-hooks").documents().remove(0);
    ns.rule(merged(rule, json!({"spec": yaml(PROMPT)})));
    for ns in [&plain, &ns] {
        ns.make("helmrelease/r");
        ns.helm("install r --set hooks={test}").arg(repository("tests/e2e/ownership/hooks-chart")).ok();
        let hook = "metadata: {annotations: {helm.sh/hook: test}, labels: {app.kubernetes.io/instance: r}}";
        for job in ["r-test", "unlisted"] {
            ns.make_with(&format!("job/{job}"), hook);
            ns.finish_job(job);
        }
    }
    ns.wait_owned("job/r-test", "HelmRelease/r");
    for ns in [&plain, &ns] {
        ns.delete("helmrelease/r");
    }
    ns.wait_gone("job/unlisted");
    ns.wait_kept_for("job/r-test", &format!("Helm release r in {ns}"));
    assert!(plain.exists("job/r-test"));

    ns.helm("uninstall r --keep-history").ok();
    ns.wait_gone("job/r-test");
}

#[test]
fn no_hook_goes_while_helms_records_cannot_be_listed() {
    let rights = "{teardown: 'off', rbac: {scope: listed, matched: [{apiGroups: [''], resources: [secrets]}], \
                  owners: [{apiGroups: [test.orderly.dev], resources: [widgets]}]}}";
    let cluster = Setup::default().helm(&format!("-f '{}'", scratch_file("values.yaml", rights))).start();
    let ns = cluster.namespace("unlisted-records");
    let rule = ns.rule(secrets(&[TRACKED_WIDGET], EAGER));
    ns.make_with("secret/hook", "metadata: {annotations: {helm.sh/hook: pre-install}}");
    ns.wait_clock("secret/hook");
    for control in ["secret/first", "secret/second"] {
        ns.collect_control(control);
    }
    ns.wait_counts(&rule, "{collected: 2}");
    assert!(ns.exists("secret/hook"));

    let rules = "rules: [{apiGroups: [''], resources: [configmaps], verbs: [get, list, watch]}]";
    cluster.make_with("clusterrole/records", rules);
    let account = json!({"kind": "ServiceAccount", "name": "orderly", "namespace": SYSTEM_NAMESPACE});
    let binding = json!({"roleRef": {"kind": "ClusterRole", "name": "records"}, "subjects": [account]});
    cluster.make_with("clusterrolebinding/records", binding);
    ns.wait_gone("secret/hook");
}
