//! An operator written with kopf, which adds and removes the finalizers itself.

use super::{kubelet::Container, software::python, *};
use crate::support::cases::clickhouse;

const DONE: &str = "The cleanup is done.";

fn kopf(identity: &Api, ns: &Namespace) -> Run {
    let handlers = scratch_file("handlers.py", include_str!("handlers.py"));
    python(identity).line(format!("-m kopf run --standalone --namespace {ns}")).arg(handlers)
}

/// It runs outside the namespace, and so outlives it.
fn kopf_elsewhere(ns: &Namespace) -> Process {
    kopf(ns, ns).log_to(cluster().logs().join(format!("{ns}.log"))).spawn()
}

fn widget(ns: &Namespace, cleanup: Duration) -> Value {
    merged(ns.object("widget/db"), json!({"spec": {"seconds": cleanup.as_secs(), "secretRef": {"name": "operator"}}}))
}

fn wait_finalized(kopf: &Process, ns: &Namespace, target: &str) {
    kopf.wait_until("kopf has added its finalizer", || !ns.get(target).finalizers().is_empty());
}

#[test]
#[ignore = "installs other software: cargo test --test e2e real:: -- --ignored"]
fn a_cleanup_keeps_its_credentials_when_the_namespace_is_deleted() {
    beside_plain("kopf", |ns, has_orderly| {
        ns.make("secret/operator");
        ns.create(widget(ns, QUICK));
        let kopf = kopf_elsewhere(ns);
        wait_finalized(&kopf, ns, "widget/db");

        ns.kubectl(format!("delete namespace {ns} --wait=false")).ok();

        if has_orderly {
            wait_drained(ns);
        } else {
            wait_stuck(ns, "widget/db");
            kopf.wait_until("the cleanup fails", || kopf.stderr().contains("no credentials"));
            unstick(ns, "widget/db");
        }
        assert_eq!(kopf.stderr().contains(DONE), has_orderly);
    });
}

/// Installs the operator and its Widget as one release.
fn install(ns: &Namespace, cleanup: Duration) -> Container {
    let mut objects = clickhouse::operator_objects(ns);
    let role = objects.iter_mut().find(|object| object["kind"] == "Role").unwrap();
    role["rules"].as_array_mut().unwrap().extend([
        yaml("{apiGroups: [''], resources: [secrets], verbs: [get, list, watch]}"),
        yaml("{apiGroups: [''], resources: [serviceaccounts/token], verbs: [create]}"),
    ]);
    objects.push(widget(ns, cleanup));
    ns.helm("install db").arg(clickhouse::chart(&objects)).ok();
    let operator = Container::start(ns, "operator", |pod, _| kopf(pod, ns));
    wait_finalized(&operator.process, ns, "widget/db");
    operator
}

fn uninstalls(cleanup: Duration) {
    beside_plain("kopf", |ns, has_orderly| {
        let operator = install(ns, cleanup);

        ns.helm("uninstall db").ok();

        operator.wait_killed();
        assert_uninstalled(ns, "widget/db", has_orderly);
        assert_eq!(operator.process.stderr().contains(DONE), has_orderly);
    });
}

#[test]
#[ignore = "installs other software: cargo test --test e2e real:: -- --ignored"]
fn the_operator_outlives_a_quick_cleanup_when_its_release_is_uninstalled() {
    uninstalls(QUICK);
}

#[test]
#[ignore = "installs other software: cargo test --test e2e real:: -- --ignored"]
fn the_operator_outlives_a_slow_cleanup_when_its_release_is_uninstalled() {
    uninstalls(SLOW);
}

#[test]
#[ignore = "installs other software: cargo test --test e2e real:: -- --ignored"]
fn the_operator_outlives_a_slow_cleanup_when_its_namespace_is_deleted() {
    beside_plain("kopf", |ns, has_orderly| {
        let operator = install(ns, SLOW);

        ns.kubectl(format!("delete namespace {ns} --wait=false")).ok();

        operator.wait_killed();
        if has_orderly {
            wait_drained(ns);
        } else {
            wait_stuck(ns, "widget/db");
            unstick(ns, "widget/db");
        }
        assert_eq!(operator.process.stderr().contains(DONE), has_orderly);
    });
}

#[test]
#[ignore = "installs other software: cargo test --test e2e real:: -- --ignored"]
fn a_handlers_failure_is_the_reason_where_kubernetes_names_only_the_finalizer() {
    const CAUSE: &str = ": the bucket is not empty";
    const ENCODED_PASSWORD: &str = "aHVudGVyMg";
    beside_plain("kopf", |ns, has_orderly| {
        ns.policy("blockedAfter: 1s");
        let stuck = yaml("metadata: {labels: {stuck: 'true'}}");
        ns.make_with("widget/stuck", &stuck);
        ns.make_with("secret/stuck", merged(stuck, "stringData: {password: hunter2}"));
        let kopf = kopf_elsewhere(ns);
        for target in ["widget/stuck", "secret/stuck"] {
            wait_finalized(&kopf, ns, target);
        }
        ns.wait_for("secret/stuck", |secret| secret["metadata"]["annotations"].to_string().contains(ENCODED_PASSWORD));
        ns.delete("secret/stuck");

        if has_orderly {
            ns.start_teardown();

            let is_cause = |reason: &str| reason.starts_with("kopf handler erase") && reason.ends_with(CAUSE);
            ns.wait_for(&ns.teardown(), |teardown| {
                let mut blocked = teardown.items("/status/blockedResources").iter();
                teardown.phase() == "Blocked"
                    && blocked.any(|it| it["kind"] == "Widget" && is_cause(it.text("/reason")))
            });
            eventually("the Secret has the same reason", || {
                let status = ns.orderly("status secret/stuck -o json").json();
                if is_cause(status.text("/blocked/reason")) { Ok(()) } else { Err(status) }
            });
            assert!(!cluster().log().contains(ENCODED_PASSWORD));
        } else {
            ns.delete(&ns.target());

            let status = wait_stuck(ns, "widget/stuck")["status"].to_string();
            assert!(status.contains("KopfFinalizerMarker") && !status.contains(CAUSE), "{status}");
            unstick(ns, "widget/stuck");
            unstick(ns, "secret/stuck");
        }
    });
}
