//! Where plain Helm exits with 0, so does Helm with Orderly, unless a cleanup that needs the release cannot end.

use std::sync::Once;

use super::*;
use crate::teardown::hook::{Hook, is_dry_run};

/// A policy, and how long a slow cleanup takes: past `blockedAfter`, and within Helm's retries.
type Timers = (&'static str, Duration);
const SHORT: Timers = ("{widenAfter: 2s, blockedAfter: 16s}", secs(19));
const DEFAULT: Timers = ("{}", secs(170));

/// A Deployment behind a Service, which mounts the claim `data`.
fn app(ns: &Namespace) -> Vec<Value> {
    let volumes = "spec: {template: {spec: {volumes: [{name: v, persistentVolumeClaim: {claimName: data}}]}}}";
    vec![
        merged(ns.object("deployment/app"), volumes),
        merged(ns.object("service/app"), "spec: {selector: {app: app}}"),
        ns.object("persistentvolumeclaim/data"),
    ]
}

/// Its cleanup takes this long, and then needs all of these.
fn slow_operator(ns: &Namespace, kind: &str, cleanup: Duration, needs: &'static [&str]) -> Operator {
    let mut begun = None;
    ns.operator(kind, move |api, _| {
        let is_done = begun.get_or_insert_with(Instant::now).elapsed() > cleanup;
        needs.iter().try_for_each(|target| alive(api, target)).and(is_done.then_some(()).ok_or("at work".into()))
    })
}

fn slow_cleanup((policy, cleanup): Timers) {
    beside_plain(|ns, has_orderly| {
        ns.policy(policy);
        let widget = finalized(ns.object("widget/db"), "spec: {secretRef: {name: key}}");
        let chart = chart(&[app(ns), vec![widget, ns.object("secret/key")]].concat());
        ns.helm("install db").arg(&chart).ok();
        let operator = slow_operator(ns, "widget", cleanup, &["secret/key"]);

        ns.helm("uninstall db").ok();

        assert_eq!((operator.cleaned().len(), ns.exists("deployment/app")), (usize::from(has_orderly), false));
        ns.helm("install db").arg(&chart).ok();
        assert_eq!(ns.get("widget/db").is_deleting(), !has_orderly);
    });
}

fn broken_operator((policy, _): Timers) {
    beside_plain(|ns, _| {
        ns.policy(policy);
        ns.helm("install db").arg(chart(&[app(ns), vec![finalized(ns.object("widget/db"), "{}")]].concat())).ok();

        ns.helm("uninstall db").ok();

        assert!(!ns.exists("deployment/app") && ns.get("widget/db").is_deleting());
    });
}

fn waits_for_a_config_map((policy, _): Timers) {
    let ns = shared().namespace("release");
    ns.policy(policy);
    install(&ns, &[ns.object("configmap/settings")]);
    let operator = ns.operator("widget", |api, _| {
        if api.exists("configmap/settings") { Err("it is still there".into()) } else { clickhouse::is_running(api) }
    });

    ns.helm("uninstall db").ok();

    assert_eq!(operator.cleaned(), ["Widget/db"]);
}

/// An edit of any policy stops the DELETEs that have not been sent yet. They must still follow in time.
fn waits_for_many_while_a_policy_is_edited((policy, _): Timers) {
    let ns = shared().namespace("release");
    let (policy, names) = (ns.policy(policy), (0..24).map(|index| format!("configmap/c{index}")).collect::<Vec<_>>());
    install(&ns, &names.iter().map(|name| ns.object(name)).collect::<Vec<_>>());
    let (api, edit) = (Api::clone(&ns), Once::new());
    let _slow = Hook::judging(&ns, "DELETE configmaps", move |request| {
        if !is_dry_run(request) {
            let touch = || api.patch(&format!("teardownpolicy/{policy}"), "metadata: {labels: {edited: 'true'}}");
            edit.call_once(|| drop(std::thread::scope(|scope| scope.spawn(touch).join())));
            std::thread::sleep(secs(1));
        }
        None
    });
    let operator = ns.operator("widget", move |api, _| {
        if names.iter().any(|name| api.exists(name)) { Err("one is left".into()) } else { clickhouse::is_running(api) }
    });

    ns.helm("uninstall db").ok();

    assert_eq!(operator.cleaned(), ["Widget/db"]);
}

fn waits_for_a_claim((policy, _): Timers) {
    let ns = shared().namespace("release");
    // Only widening can free it in time.
    ns.policy(merged(yaml(policy), "blockedAfter: 1h"));
    install(&ns, &app(&ns));
    let operator = deleting_the_claim(&ns);

    ns.helm("uninstall db").ok();

    assert_eq!(operator.cleaned(), ["Widget/db"]);
}

/// A kind of its own, since the CRD goes with the chart.
fn slow_cleanup_with_the_crd((policy, cleanup): Timers) {
    let ns = shared().namespace("release");
    ns.policy(policy);
    let (group, kind) = (format!("{ns}.example.com"), format!("thing.{ns}.example.com"));
    let widget = json!({"apiVersion": format!("{group}/v1"), "kind": "Thing", "metadata": {"name": "db"}});
    let definition = crd(&format!("{group}/v1"), "Thing");
    ns.helm("install db").arg(chart(std::slice::from_ref(&definition))).ok();
    ns.wait_for(&format!("crd/things.{group}"), |it| it.condition("Established")["status"] == "True");
    let named = finalized(widget, "spec: {secretRef: {name: key}}");
    ns.helm("upgrade db").arg(chart(&[app(&ns), vec![definition, named, ns.object("secret/key")]].concat())).ok();
    let operator = slow_operator(&ns, &kind, cleanup, &["secret/key"]);

    ns.helm("uninstall db").ok();

    assert_eq!(operator.cleaned(), ["Thing/db"]);
    ns.wait_gone(&format!("crd/things.{group}"));
}

fn all(timers: Timers) {
    let cases = [
        slow_cleanup,
        broken_operator,
        waits_for_a_config_map,
        waits_for_many_while_a_policy_is_edited,
        waits_for_a_claim,
        slow_cleanup_with_the_crd,
    ];
    std::thread::scope(|scope| {
        for (number, case) in cases.into_iter().enumerate() {
            scope.spawn(move || {
                let began = Instant::now();
                case(timers);
                println!("case {number} took {:.0?}", began.elapsed());
            });
        }
    });
}

#[test]
fn helm_succeeds_after_a_slow_cleanup_a_broken_operator_and_a_finalizer_that_waits_for_a_member() {
    all(SHORT);
}

#[test]
#[ignore = "waits for the default timers: cargo test --test e2e default_timers -- --ignored --nocapture"]
fn with_the_default_timers_helm_succeeds_too() {
    all(DEFAULT);
}

#[test]
fn when_helm_must_fail_only_what_the_cleanup_needs_stays_and_a_second_run_works() {
    let ns = shared().namespace("release");
    ns.policy("blockedAfter: 3s");
    let reads = "spec: {template: {spec: {volumes: [{name: v, configMap: {name: operator}}]}}}";
    let mut all =
        objects(&ns, &[app(&ns), ["configmap/app", "configmap/operator"].map(|it| ns.object(it)).into()].concat());
    all[0] = merged(all[0].clone(), reads);
    ns.helm("install db").arg(chart(&all)).ok();

    let helm = ns.helm("uninstall db").fails(1, "is blocked by Widget/db");

    assert_eq!(helm.to_string().matches("is blocked by Widget/db").count(), 1, "{helm}");
    for target in ["deployment/app", "service/app", "persistentvolumeclaim/data", "configmap/app"] {
        ns.wait_gone(target);
    }
    ns.assert_intact(&["configmap/operator"]);
    let operator = clickhouse::operator(&ns, &ns, "widget", Duration::ZERO);
    wait_phase(&ns, "Terminating");
    ns.helm("uninstall db").ok();
    assert_eq!(operator.cleaned(), ["Widget/db"]);
}
