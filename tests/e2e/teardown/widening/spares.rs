//! Cleanups that are healthy, but silent for longer than `widenAfter`.

use super::{super::steps::*, mounting, namespace_with, resident_operator, serve, side_by_side};
use crate::support::{
    cases::{Cozystack, Vault},
    *,
};

/// Deletes the namespace. `wait` returns once widening has had its turn, and only then does the operator begin.
type Case = fn(&Namespace, &dyn Fn());

const CASES: [(&str, Case); 6] = [
    ("needs", everything_that_it_needs),
    ("vault", vault),
    ("hive", hive),
    ("owned-secrets", secrets_that_orderly_gave_an_owner),
    ("capi", cluster_api),
    ("strimzi", strimzi),
];

fn finish(ns: &Namespace, operator: &Operator, cleanups: usize) {
    eventually("the cleanup succeeds", || {
        if operator.cleaned().len() == cleanups { Ok(()) } else { Err(operator.last_error().unwrap_or_default()) }
    });
    ns.wait_phase("Completed");
}

fn needing(ns: &Namespace, kinds: &str, targets: &'static [&str]) -> Operator {
    ns.operator(kinds, |api, _| {
        targets.iter().try_for_each(|target| alive(api, target))?;
        api.try_token("default").check()
    })
}

fn everything_that_it_needs(ns: &Namespace, wait: &dyn Fn()) {
    resident_operator(ns, "operator", "widgets");
    resident_operator(ns, "later-operator", "services");
    ns.finalized("service/later");
    ns.make_with("secret/credentials", owned_by(&ns.make("deployment/bystander")));
    ns.make("configmap/settings");
    ns.make("persistentvolumeclaim/data");
    ns.make_with("statefulset/backend", mounting("data"));
    serve(ns, "backend");
    ns.finalized("gadget/configuration");
    let slow = ns.finalized_with("widget/slow", "spec: {gadgetRef: {name: configuration}}");
    ns.make_with("deployment/own", owned_by(&slow));
    ns.start_teardown();
    ns.wait_deleting("widget/slow");
    ns.make("job/cleanup");

    wait();

    ns.wait_gone("deployment/bystander");
    ns.assert_spared(&["deployment/later-operator", "service/later", "job/cleanup"]);
    let needs = &[
        "deployment/operator",
        "secret/credentials",
        "configmap/settings",
        "statefulset/backend",
        "service/backend",
        "persistentvolumeclaim/data",
        "gadget/configuration",
        "deployment/own",
    ];
    let _others = ns.operator("gadget,service", |_, _| Ok(()));
    finish(ns, &needing(ns, "widget", needs), 1);
}

fn vault(ns: &Namespace, wait: &dyn Fn()) {
    let vault = Vault::start(shared());
    ns.preset("vault-config-operator");
    vault.provision_tenant_with_own_role(ns);
    ns.start_teardown();
    wait();
    finish(ns, &vault.operator(ns), 5);
    assert_eq!(vault.remaining(ns), [""; 0]);
}

fn hive(ns: &Namespace, wait: &dyn Fn()) {
    let operator = super::super::hive::provision(ns);
    ns.start_teardown();
    let job = ns.wait_for("job/prod-uninstall", |_| true);
    wait();
    assert_eq!(ns.get("job/prod-uninstall").uid(), job.uid());
    ns.finish_job("prod-uninstall");
    finish(ns, &operator, 1);
}

/// The Secrets of Cozystack, akv2k8s and AWX go when their owners or users do, and step 1 deletes Pods.
fn secrets_that_orderly_gave_an_owner(ns: &Namespace, wait: &dyn Fn()) {
    const PULL: &str = "automation-1a2b3-image-pull-secret-7";
    for preset in ["cert-manager", "helm-hooks", "akv2k8s"] {
        ns.preset(preset);
    }
    ns.install_confined(preset("awx").documents().into_iter().next().unwrap());
    let cozystack = Cozystack::start(ns);
    cozystack.install();
    ns.make(&format!("secret/{PULL}"));
    let volumes = json!([{"name": "v", "secret": {"secretName": "akv2k8s-app"}}]);
    ns.make_with("pod/app", json!({"spec": {"imagePullSecrets": [{"name": PULL}], "volumes": volumes}}));
    ns.make("secret/akv2k8s-app");
    ns.wait_for("secret/akv2k8s-app", |secret| secret.owners() == ["Pod/app"]);
    ns.finalized("widget/slow");
    ns.start_teardown();

    wait();

    ns.wait_gone("pod/app");
    let needs = &["secret/tenant-talos-ca", "secret/akv2k8s-app", "secret/automation-1a2b3-image-pull-secret-7"];
    finish(ns, &needing(ns, "widget", needs), 1);
}

fn cluster_api(ns: &Namespace, wait: &dyn Fn()) {
    let cluster = ns.finalized("cluster/prod");
    for machine in ["machine/worker", "machine/control-plane"] {
        ns.finalized_with(machine, merged(owned_by(&cluster), "spec: {clusterName: prod}"));
    }
    let clusters = ns.operator("cluster", |api, _| {
        let next = ["machine/worker", "machine/control-plane"].into_iter().find(|machine| api.exists(machine));
        next.map_or(Ok(()), |machine| api.try_delete(machine).check().and(Err("machines are left".into())))
    });
    ns.start_teardown();
    ns.wait_deleting("machine/worker");
    wait();
    ns.assert_spared(&["machine/control-plane"]);
    let _machines = ns.operator("machine", |_, _| Ok(()));
    finish(ns, &clusters, 1);
}

fn strimzi(ns: &Namespace, wait: &dyn Fn()) {
    let kafka = ns.make("kafka/main");
    resident_operator(ns, "entity-operator", "kafkatopics");
    ns.patch("deployment/entity-operator", owned_by(&kafka));
    ns.make_with("pod/broker", merged(owned_by(&kafka), "metadata: {labels: {app: broker}}"));
    serve(ns, "broker");
    ns.finalized_with("kafkatopic/orders", "metadata: {labels: {strimzi.io/cluster: main}}");
    ns.start_teardown();
    wait();
    finish(ns, &needing(ns, "kafkatopic", &["kafka/main", "deployment/entity-operator", "pod/broker"]), 1);
}

/// The next step is `Evict` once step 1 has nothing more to take.
fn wait_widened(ns: &Namespace) {
    ns.wait_for(&ns.teardown(), |teardown| teardown["status"]["nextStep"]["step"] == "Evict");
}

#[test]
fn a_slow_cleanup_keeps_its_credentials_operator_backend_and_configuration() {
    side_by_side(&CASES, |name, case| {
        let ns = namespace_with(name, "");
        let policy = format!("teardownpolicy/{}", ns.policy("{widenAfter: 1h, evictAfter: 2h}"));
        case(&ns, &|| {
            ns.patch(&policy, "spec: {widenAfter: 1s}");
            wait_widened(&ns);
            ns.wait_reconciled();
            // The later stages are not to be rushed on a busy machine.
            ns.patch(&policy, "spec: {widenAfter: 1h}");
        });
    });
}

#[test]
#[ignore = "waits for the default timers: cargo test --test e2e default_timers -- --ignored --nocapture"]
fn with_the_default_timers_a_cleanup_may_be_silent_for_100_seconds() {
    side_by_side(&CASES, |name, case| {
        let ns = namespace_with(name, "");
        case(&ns, &|| {
            consistently(secs(100), "the namespace stays Active", || ns.is_active());
            wait_widened(&ns);
        });
    });
}

#[test]
fn step_2_spares_credentials_the_operators_of_every_stage_and_the_cleanups_own_job() {
    let ns = namespace_with("evict", "widenAfter: 1h");
    let skip_ahead = ns.slow_clock(&["evictAfter"]);
    resident_operator(&ns, "operator", "widgets");
    serve(&ns, "operator");
    resident_operator(&ns, "secrets-operator", "secrets");
    ns.finalized("secret/last");
    ns.finalized("helmrelease/installer");
    ns.make_with("secret/issued", owned_by(&ns.make("certificate/issuer")));
    ns.finalized_with("gadget/ordered-later", in_wave("1"));
    ns.finalized("widget/stuck");
    // Made in the second in which the drain begins, or all but.
    ns.make("pod/bare");
    ns.start_teardown();
    ns.wait_deleting("widget/stuck");
    ns.make("job/cleanup");

    skip_ahead();

    ns.wait_gone("pod/bare");
    ns.wait_gone("certificate/issuer");
    ns.flush_garbage();
    let operators = ["deployment/operator", "service/operator", "deployment/secrets-operator", "helmrelease/installer"];
    ns.assert_spared(&operators);
    ns.assert_spared(&["secret/last", "secret/issued", "gadget/ordered-later", "job/cleanup"]);
    assert_eq!(ns.select("pod", "app=operator").len(), 1);
    ns.patch(&ns.teardown(), "spec: {action: Cancel}");
}

#[test]
fn the_machines_of_a_cluster_that_waits_for_its_hook_stay() {
    let ns = namespace_with("hook", "{widenAfter: 1s, evictAfter: 2s}");
    let cluster = ns.finalized("cluster/prod");
    ns.finalized_with("machine/a", owned_by(&cluster));
    ns.make("deployment/backup");
    ns.patch(
        "cluster/prod/status",
        "status: {conditions: [{type: Deleting, status: 'True', reason: WaitingForBeforeDeleteHook}]}",
    );
    ns.start_teardown();

    ns.wait_for(&ns.teardown(), |teardown| teardown["status"]["evictedAt"].is_string());
    ns.assert_spared(&["machine/a", "deployment/backup"]);

    ns.patch("cluster/prod/status", "status: {conditions: []}");
    ns.clean_up("machine/a");
    ns.clean_up("cluster/prod");
    ns.wait_released();
}

#[test]
fn a_helper_outlasts_its_operators_cleanup_although_an_unrelated_object_is_stuck() {
    let ns = namespace_with("helper", "widenAfter: 1s");
    let evict = ns.slow_clock(&["evictAfter"]);
    ns.finalized("bucket/stuck");
    ns.make_with("secret/made", owned_by(&ns.finalized("widget/db")));
    resident_operator(&ns, "operator", "widgets");
    ns.make("deployment/helper");
    let operator = ns.operator("widget", |api, _| alive(api, "deployment/helper"));
    ns.start_teardown();

    ns.wait_for(&ns.teardown(), |teardown| teardown["status"]["nextStep"]["step"] == "Evict");
    ns.assert_spared(&["deployment/helper"]);
    evict();

    ns.wait_gone("widget/db");
    assert_eq!(operator.cleaned(), ["Widget/db"]);
    ns.clean_up("bucket/stuck");
}
