//! Namespaces that Kubernetes deletes in seconds, and in which a fixed order would wait for ever.

use super::{super::steps::*, mounting, namespace_with, serve, side_by_side};
use crate::support::*;

/// Fills a namespace. Each of the operators must clean up one object.
type Shape = fn(&Namespace) -> Vec<Operator>;

/// Step 1 frees these.
const WIDENED: [(&str, Shape); 10] = [
    ("users", waits_for_users),
    ("claims", waits_for_claims),
    ("served-claim", deletes_a_claim_behind_a_service),
    ("dependents", waits_for_its_dependents),
    ("config-connector", config_connector),
    ("percona-paused", |ns| percona(ns, 0)),
    ("percona-running", |ns| percona(ns, 1)),
    ("built-in-owner", waits_for_a_built_in_owner),
    ("pods", waits_for_pods),
    ("secret-in-use", secret_in_use),
];

/// Only step 2 frees these, since a healthy cleanup could need what they wait for.
const EVICTED: [(&str, Shape); 3] = [
    ("referred", waits_for_what_it_refers_to),
    ("custom-owner", waits_for_a_custom_owner),
    ("served", waits_for_a_backend),
];

fn none_left(api: &Api, kind: &str) -> Result<(), String> {
    if api.try_select(kind, "")?.is_empty() { Ok(()) } else { Err(format!("a {kind} is left")) }
}

fn waits_until_no(ns: &Namespace, kind: &'static str) -> Operator {
    ns.operator("widget", move |api, _| none_left(api, kind))
}

fn waits_for_users(ns: &Namespace) -> Vec<Operator> {
    ns.finalized("widget/store");
    ns.make_with("gadget/bucket", "spec: {widgetRef: {name: store}}");
    vec![waits_until_no(ns, "gadget")]
}

fn waits_for_claims(ns: &Namespace) -> Vec<Operator> {
    ns.finalized("widget/store");
    ns.make("persistentvolumeclaim/free");
    ns.make("persistentvolumeclaim/mounted");
    ns.make_with("deployment/app", mounting("mounted"));
    vec![waits_until_no(ns, "persistentvolumeclaim")]
}

fn deletes_a_claim_behind_a_service(ns: &Namespace) -> Vec<Operator> {
    ns.finalized("widget/store");
    ns.make("persistentvolumeclaim/data");
    ns.make_with("deployment/app", mounting("data"));
    serve(ns, "app");
    vec![super::super::steps::deleting_the_claim(ns)]
}

fn waits_for_its_dependents(ns: &Namespace) -> Vec<Operator> {
    ns.finalized_with("gadget/bucket", owned_by(&ns.finalized("widget/store")));
    vec![waits_until_no(ns, "gadget"), ns.operator("gadget", |_, _| Ok(()))]
}

fn config_connector(ns: &Namespace) -> Vec<Operator> {
    let binding = format!("rolebinding/{}", ns.grant("cnrm-controller", "patch", "*"));
    ns.patch(&binding, with_finalizers(&["configconnector.cnrm.cloud.google.com/finalizer"]));
    ns.finalized("configconnectorcontext/context");
    ns.make_with("secret/key", owned_by(&ns.finalized("iamserviceaccountkey/key")));
    let needed = binding.clone();
    let keys = ns.operator("iamserviceaccountkey", move |api, _| api.try_get(&needed).check());
    let context = ns.operator("configconnectorcontext", move |api, _| {
        none_left(api, "iamserviceaccountkey")?;
        api.try_patch(&binding, with_finalizers(&[])).check()
    });
    vec![keys, context]
}

fn percona(ns: &Namespace, replicas: u32) -> Vec<Operator> {
    let cluster = ns.finalized("perconaservermysql/db");
    ns.make_with("statefulset/db", merged(owned_by(&cluster), json!({"spec": {"replicas": replicas}})));
    ns.make_with("secret/s3", owned_by(&cluster));
    ns.finalized_with("perconaservermysqlbackup/nightly", "spec: {clusterName: db}");
    let is_plain = !ns.get(&ns.target()).label("orderly.dev/teardown").is_empty();
    let backups = ns.operator("perconaservermysqlbackup", move |api, backup| {
        let erase = || {
            api.try_get("secret/s3").check()?;
            match api.find("perconaservermysql/db") {
                Some(_) => alive(api, "pod/db-0"),
                None => api.try_make_with("job/erase", owned_by(backup)).check(),
            }
        };
        // In a Terminating namespace it can only let go, and the backup stays in its bucket.
        if is_plain { none_left(api, "perconaservermysql") } else { erase() }
    });
    vec![backups, ns.operator("perconaservermysql", |_, _| Ok(()))]
}

fn waits_for_a_built_in_owner(ns: &Namespace) -> Vec<Operator> {
    ns.finalized_with("widget/endpoint-group", owned_by(&ns.make("service/web")));
    vec![waits_until_no(ns, "service")]
}

fn waits_for_pods(ns: &Namespace) -> Vec<Operator> {
    ns.finalized("widget/volume");
    // An owned Secret must stay, so this one's ReplicaSet and Pod are not left to the garbage collector.
    ns.make_with("secret/app", owned_by(&ns.make("deployment/app")));
    ns.make("statefulset/database");
    ns.make("job/report");
    eventually("each has its Pod", || ns.list("pod").len() == 3);
    ns.make("pod/bare");
    vec![waits_until_no(ns, "pod")]
}

fn secret_in_use(ns: &Namespace) -> Vec<Operator> {
    ns.finalized("secret/credentials");
    ns.make("gadget/user");
    vec![ns.operator("secret", |api, _| none_left(api, "gadget"))]
}

fn waits_for_what_it_refers_to(ns: &Namespace) -> Vec<Operator> {
    ns.finalized("gadget/bucket");
    ns.finalized_with("widget/store", "spec: {gadgetRef: {name: bucket}}");
    vec![waits_until_no(ns, "gadget"), ns.operator("gadget", |_, _| Ok(()))]
}

fn waits_for_a_custom_owner(ns: &Namespace) -> Vec<Operator> {
    ns.finalized_with("widget/part", owned_by(&ns.make("gadget/whole")));
    vec![waits_until_no(ns, "gadget")]
}

fn waits_for_a_backend(ns: &Namespace) -> Vec<Operator> {
    ns.finalized("widget/network");
    ns.make("deployment/web");
    serve(ns, "web");
    eventually("it has its Pod", || ns.list("pod").len() == 1);
    vec![waits_until_no(ns, "pod")]
}

/// Deletes the namespace with kubectl, and returns how long that took.
fn delete(ns: &Namespace, shape: Shape) -> Duration {
    let (operators, began) = (shape(ns), Instant::now());
    let kubectl = ns.kubectl(format!("delete namespace {ns}")).spawn();
    ns.wait_released();
    ns.wait_deleted();
    let took = began.elapsed();
    kubectl.wait().ok();
    for operator in operators {
        assert_eq!(operator.cleaned().len(), 1, "{ns}: {:?}", operator.last_error());
    }
    took
}

#[test]
fn without_orderly_every_shape_goes() {
    side_by_side(&[&WIDENED[..], &EVICTED].concat(), |name, shape| {
        let plain = "metadata: {labels: {orderly.dev/teardown: skip}}";
        delete(&shared().namespace_named(&unique(name), plain), *shape);
    });
}

#[test]
fn step_1_frees_a_finalizer_that_waits_for_its_users_dependents_siblings_pods_or_claims() {
    side_by_side(&WIDENED, |name, shape| {
        delete(&namespace_with(name, "widenAfter: 2s"), *shape);
    });
}

#[test]
fn step_2_frees_a_finalizer_that_waits_for_anything_else() {
    side_by_side(&EVICTED, |name, shape| {
        let ns = namespace_with(name, "{widenAfter: 1s, evictAfter: 4s}");
        delete(&ns, *shape);
        let teardown = ns.wait_phase("Completed");
        assert_eq!(
            teardown.items("/status/widened").iter().map(|group| group.text("/step")).collect::<Vec<_>>(),
            ["Evict"]
        );
    });
}

#[test]
#[ignore = "waits for the default timers: cargo test --test e2e default_timers -- --ignored --nocapture"]
fn with_the_default_timers_step_1_is_enough() {
    side_by_side(&WIDENED, |name, shape| {
        let ns = namespace_with(name, "");
        println!("{name}: gone after {:.0?}", delete(&ns, *shape));
        assert!(ns.get(&ns.teardown())["status"]["evictedAt"].is_null());
    });
}

#[test]
fn the_two_exceptions_end_with_hand_over_after() {
    let terminating: Shape = |ns| {
        ns.finalized("widget/a");
        let target = ns.target();
        vec![ns.operator("widget", move |api, _| alive(api, &target).err().map(drop).ok_or("it is Active".into()))]
    };
    let operator_like: Shape = |ns| {
        ns.finalized("widget/a");
        super::resident_operator(ns, "admin-console", "*");
        eventually("it has its Pod", || ns.list("pod").len() == 1);
        vec![waits_until_no(ns, "pod")]
    };
    side_by_side(&[("terminating", terminating), ("operator-like", operator_like)], |name, shape| {
        let ns = namespace_with(name, "{widenAfter: 1s, evictAfter: 1s}");
        let (skip_ahead, operators) = (ns.slow_clock(&["handOverAfter"]), shape(&ns));
        ns.start_teardown();
        ns.wait_for(&ns.teardown(), |teardown| teardown["status"]["evictedAt"].is_string());
        ns.assert_spared(&[]);
        skip_ahead();
        ns.wait_phase("CompletedWithResidue");
        assert_eq!(operators[0].cleaned(), ["Widget/a"]);
    });
}

#[test]
fn an_object_that_comes_back_under_generate_name_does_not_loop_for_ever() {
    side_by_side(&[("owned", true), ("unowned", false)], |name, is_owned| {
        let ns = namespace_with(name, "widenAfter: 2s");
        let owner = if *is_owned { owned_by(&ns.make("gadget/maker")) } else { json!({}) };
        let job = json!({"metadata": {"name": null, "generateName": "run-", "finalizers": [FINALIZER]}});
        // With no Pods: theirs is a finalizer too, and costs Kubernetes further rounds in a Terminating namespace.
        let job = merged(merged(merged(ns.object("job/run"), "spec: {suspend: true}"), job), owner);
        ns.create(&job);
        let is_owned = *is_owned;
        // It makes the next one before it lets go, so the namespace is never without.
        let _maker = ns.operator("job", move |api, _| {
            if !is_owned || api.exists("gadget/maker") {
                api.try_create(&job).check().ok();
            }
            Ok(())
        });

        ns.start_teardown();

        ns.wait_released();
        ns.wait_deleted();
        let teardown = ns.get(&ns.teardown());
        assert_eq!(teardown["status"]["widened"].to_string().contains("Gadget/maker"), is_owned, "{teardown:#}");
    });
}
