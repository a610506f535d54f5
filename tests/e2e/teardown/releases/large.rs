//! Releases of many objects, whose DELETEs Helm sends all at once.

use super::*;

/// The operator, and this many pairs of a Secret and a finalized Widget that names it.
fn install_pairs(ns: &Namespace, pairs: usize) {
    let pair = |number: usize| {
        let widget = finalized(
            ns.object(&format!("widget/w{number}")),
            json!({"spec": {"secretRef": {"name": format!("w{number}")}}}),
        );
        [ns.object(&format!("secret/w{number}")), widget]
    };
    let mut objects = operator_objects(ns);
    // With no Service, the Secrets are Helm's first DELETEs.
    objects.retain(|object| object["kind"] != "Service");
    objects.extend((0..pairs).flat_map(pair));
    let helm = ns.helm("install db --qps=1000 --burst-limit=1000").arg(chart(&objects)).spawn();
    eventually_within(secs(600), "Helm ends", || !helm.is_running());
    helm.wait().ok();
}

fn deleted(ns: &Namespace) -> usize {
    ns.list("widget").iter().filter(|widget| widget.is_deleting()).count()
}

fn stops_within_fifty(pairs: usize) {
    let orderly = private();
    for is_cancelled in [false, true] {
        let ns = orderly.namespace("release");
        install_pairs(&ns, pairs);
        // Slow DELETEs, so that the drain is still under way when it is stopped.
        let _slow = crate::teardown::hook::Hook::judging(&ns, "DELETE widgets", |request| {
            std::thread::sleep(Duration::from_millis(if request["dryRun"] == true { 0 } else { 400 }));
            None
        });
        let helm = ns.helm("uninstall db").spawn();
        eventually("the drain has begun", || deleted(&ns) > 0);

        if is_cancelled {
            ns.orderly("cancel --release db").ok();
        } else {
            // Helm dies of this as of Ctrl-C, which a process in the background would ignore.
            helm.signal(Signal::TERM);
            helm.wait();
        }
        let before = deleted(&ns);

        let has_stopped = |record: &Value| record.phase() == "Cancelled" || record["status"]["pausedAt"].is_string();
        eventually("the drain stops", || records(&ns).iter().any(has_stopped));
        let after = deleted(&ns);
        println!("{before} of {pairs} had gone, and {} followed", after - before);
        assert!(after <= before + 50 && after < pairs, "{before}, then {after}");
        assert_eq!(ns.select("secret", "app.kubernetes.io/managed-by=Helm").len(), pairs + 1);
    }
}

fn no_cleanup_loses_its_secret(pairs: usize) {
    let orderly = private();
    let ns = orderly.namespace("release");
    install_pairs(&ns, pairs);
    let operator = ns.operator("widget", |api, widget| alive(api, &format!("secret/{}", widget.name())));

    let helm = ns.helm("uninstall db").spawn();
    eventually_within(secs(600), "Helm ends", || !helm.is_running());

    let said = helm.wait();
    assert!(said.stderr.lines().count() < 20, "{said}");
    said.ok();
    assert_eq!((operator.cleaned().len(), ns.names("secret").len()), (pairs, 0), "{:?}", operator.last_error());
    println!("the server's peak memory: {:.0} MB", Memory::of(orderly.replica().id()).peak);
}

#[test]
fn after_ctrl_c_or_cancel_at_most_fifty_more_go() {
    stops_within_fifty(150);
}

#[test]
fn secrets_that_are_deleted_all_at_once_outlast_their_cleanups() {
    no_cleanup_loses_its_secret(150);
}

#[test]
#[ignore = "takes minutes"]
fn a_thousand_are_stopped() {
    stops_within_fifty(1000);
}

#[test]
#[ignore = "takes minutes"]
fn a_thousand_are_drained() {
    no_cleanup_loses_its_secret(1000);
}
