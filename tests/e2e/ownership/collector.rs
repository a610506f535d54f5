//! When the collector deletes, what stops it, and the record that it leaves.

use jiff::{SignedDuration, Timestamp};

use super::kit::*;
use crate::support::*;

#[test]
fn an_object_goes_once_its_owner_has_been_gone_for_the_period_and_leaves_an_event() {
    let ns = shared().namespace("grace");
    let rule = ns.rule(secrets(&[TRACKED_WIDGET], "collect: {ownerGoneFor: 4s}"));
    ns.make("widget/a");
    ns.make("secret/never-owned");
    ns.make("secret/a");
    let secret = ns.wait_tracked("secret/a");

    let start = Instant::now();
    ns.delete("widget/a");
    ns.wait_gone("secret/a");
    assert!(start.elapsed() >= secs(4), "went after {:?}", start.elapsed());

    let event = eventually("the Event is written", || ns.events("Collected").pop());
    assert_eq!(event.text("/involvedObject/uid"), secret.uid());
    assert!(event.text("/message").contains(&rule) && event.text("/message").contains("Widget/a"), "{event}");
    ns.wait_counts(&rule, "{owned: 0, ownerless: 1, collected: 1}");
    ns.wait_verdict("secret/never-owned", KEPT_FOR_GOOD);
    assert_eq!(shared().replica().count("orderly_collections_total", &format!("rule={rule}")), 1);
}

#[test]
fn the_period_of_an_old_object_starts_when_the_collector_first_sees_it_ownerless() {
    let ns = shared().namespace("period");
    let rule = ns.rule(secrets(&[WIDGET], PROMPT));
    ns.make("secret/old");
    ns.wait_counts(&rule, "ownerless: 1");

    let start = Instant::now();
    ns.edit_rule(&rule, "collect: {neverOwnedFor: 7s}");
    ns.wait_gone("secret/old");
    assert!(start.elapsed() >= secs(7), "went after {:?}", start.elapsed());
}

#[test]
fn an_owner_that_returns_stops_the_clock() {
    let ns = shared().namespace("returns");
    ns.rule(secrets(&[TRACKED_WIDGET], "collect: {ownerGoneFor: 1h}"));
    ns.make("widget/a");
    ns.make("secret/a");
    ns.delete("widget/a");
    let first = ns.wait_clock("secret/a");

    ns.make("widget/a");
    ns.wait_tracked("secret/a");
    ns.delete("widget/a");
    assert!(ns.wait_clock("secret/a") > first);
}

#[test]
fn every_owner_of_every_rule_must_be_absent() {
    let ns = shared().namespace("every");
    let [gadget, gizmo] = ["Gadget", "Gizmo"].map(|kind| TRACKED_WIDGET.replace("Widget", kind));
    ns.install_confined(json!([
        named("a", &secrets(&[TRACKED_WIDGET, &gadget], EAGER)),
        named("b", &secrets(&[&gizmo], EAGER))
    ]));
    for target in ["widget/a", "gadget/a", "secret/a", "widget/b", "gizmo/b", "secret/b", "widget/c", "secret/c"] {
        ns.make(target);
    }
    for widget in ["widget/a", "widget/b", "widget/c"] {
        ns.delete(widget);
    }

    ns.wait_gone("secret/c");
    ns.wait_found("secret/a", "owned", "Gadget/a");
    ns.wait_found("secret/b", "owned", "Gizmo/b");
    ns.delete("gadget/a");
    ns.delete("gizmo/b");
    eventually("both are collected", || ns.names("secret").is_empty());
}

#[test]
fn what_a_pod_or_a_pod_template_names_stays_whatever_the_rule_says() {
    let ns = shared().namespace("mounted");
    ns.rule(secrets(&[WIDGET], EAGER));
    ns.make_with("pod/p", json!({"spec": mounting("by-pod")}));
    ns.make_with(
        "cronjob/c",
        json!({"spec": {"jobTemplate": {"spec": {"template": {"spec": mounting("by-template")}}}}}),
    );
    ns.make("secret/by-pod");
    ns.make("secret/by-template");

    ns.collect_control("secret/control");
    ns.wait_kept_for("secret/by-pod", "Pod/p");
    ns.wait_kept_for("secret/by-template", "CronJob/c");

    ns.delete("pod/p");
    ns.delete("cronjob/c");
    eventually("both are collected", || ns.names("secret").is_empty());
}

#[test]
fn a_cluster_scoped_object_stays_while_a_pod_of_any_namespace_names_it() {
    let ns = shared().namespace("classes");
    let kinds = json!([{"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass"}]);
    let owner = WIDGET.replace("Widget", "ClusterWidget");
    let spec = merged(secrets(&[&owner], EAGER), json!({"match": {"kinds": kinds, "name": format!("{ns}-.+")}}));
    let class = ns.make(&format!("priorityclass/{ns}-used"));
    eventually("the class can be used", || {
        ns.try_make_with("pod/p", json!({"spec": {"priorityClassName": class.name()}})).check()
    });
    shared().install(named(&ns.name, &spec));

    ns.collect_control(&format!("priorityclass/{ns}-control"));
    ns.wait_kept_for(&class.id(), "Pod/p");

    ns.delete("pod/p");
    ns.wait_gone(&class.id());
    eventually("each has left an Event", || {
        let events = shared().events("Collected");
        events.iter().filter(|event| event.text("/involvedObject/name").starts_with(&ns.name)).count() == 2
    });
    ns.delete(&format!("ownershiprule/{ns}"));
}

#[test]
fn a_job_stays_until_it_has_finished_and_then_takes_its_pods_along() {
    let ns = shared().namespace("running");
    ns.rule(merged(secrets(&[WIDGET], EAGER), "match: {kinds: [{apiVersion: batch/v1, kind: Job}]}"));
    ns.make("job/running");
    ns.make("job/control");
    ns.finish_job("control");

    ns.wait_gone("job/control");
    ns.wait_kept_for("job/running", "Job");

    ns.finish_job("running");
    ns.wait_gone("job/running");
    eventually("their Pods are gone", || ns.names("pod").is_empty());
}

#[test]
fn past_max_per_hour_a_rule_stops_and_says_so_until_it_is_edited() {
    let ns = shared().namespace("breaker");
    let rule = ns.rule(merged(secrets(&[WIDGET], EAGER), "collect: {maxPerHour: 3}"));
    for index in 0..5 {
        ns.make(&format!("secret/s{index}"));
    }

    assert!(ns.wait_not_ready(&rule, "Halted").contains("maxPerHour"));
    ns.wait_counts(&rule, "{ownerless: 2, collected: 3}");
    ns.wait_explained(&format!("secret/{}", ns.names("secret")[0]), "maxPerHour");
    eventually("the metric says so", || shared().replica().count("orderly_rule_halted", &format!("rule={rule}")) == 1);
    ns.make("widget/adopted");
    assert_eq!(ns.make("secret/adopted").owners(), ["Widget/adopted"]);
    assert_eq!(ns.names("secret").len(), 3);

    ns.edit_rule(&rule, "collect: {maxPerHour: 10}");
    ns.wait_counts(&rule, "{ownerless: 0, collected: 5}");
    assert_eq!(ns.names("secret"), ["adopted"]);
}

#[test]
fn a_backlog_of_766_is_cleared_once_it_falls_due() {
    let ns = shared().namespace("backlog");
    for index in 0..766 {
        ns.make(&format!("secret/akv2k8s-ci-{index}"));
    }
    ns.make_with("pod/user", json!({"spec": mounting("akv2k8s-used")}));
    ns.make("secret/akv2k8s-used");
    let rule = ns.quick_preset("akv2k8s", "1h").remove(0);
    ns.wait_counts(&rule, "{owned: 1, ownerless: 766}");
    let last = ns.wait_clock("secret/akv2k8s-ci-765");
    eventually("all are older than the new period", || Timestamp::now() > last + SignedDuration::from_secs(1));

    let start = Instant::now();
    ns.patch(&format!("ownershiprule/{rule}"), json!({"spec": yaml(EAGER)}));
    ns.wait_counts(&rule, "{ownerless: 0, collected: 766}");
    eprintln!("766 Secrets went in {:?}", start.elapsed());
    assert_eq!(ns.names("secret"), ["akv2k8s-used"]);
    eventually("each has left an Event", || ns.events("Collected").len() == 766);
}

#[test]
fn an_orphan_finalizer_is_honoured() {
    let ns = shared().namespace("orphaning");
    ns.rule(secrets(&[WIDGET], EAGER));
    let owner = ns.make_with("secret/a", "metadata: {finalizers: [orphan]}");
    ns.make_with("configmap/child", json!({"metadata": {"ownerReferences": [owner.reference()]}}));

    ns.wait_gone("secret/a");

    ns.flush_garbage();
    assert_eq!(ns.get("configmap/child").owners(), NONE);
}

#[test]
fn a_namespace_that_needs_a_drain_counts_as_one_deletion() {
    let (cluster, name) = (shared(), unique("collected"));
    let namespaces = [(); 3].map(|()| cluster.namespace(&name));
    for ns in &namespaces {
        ns.finalized("widget/slow");
    }
    let matching =
        json!({"match": {"kinds": [{"apiVersion": "v1", "kind": "Namespace"}], "name": format!("{name}-.+")}});
    let spec = secrets(&[&WIDGET.replace("Widget", "ClusterWidget")], "collect: {neverOwnedFor: 1s, maxPerHour: 1}");
    cluster.apply(named(&name, &merged(spec, matching)));

    cluster.wait_not_ready(&name, "Halted");
    cluster.wait_counts(&name, "collected: 1");

    let draining: Vec<_> = namespaces.iter().filter(|ns| ns.exists(&ns.teardown())).collect();
    assert_eq!(draining.len(), 1);
    draining[0].wait_for("widget/slow", Object::is_deleting);
    draining[0].patch("widget/slow", "metadata: {finalizers: null}");
    draining[0].wait_deleted();
    let status = cluster.wait_counts(&name, "{ownerless: 2, collected: 1}")["status"].take();
    assert_eq!(status.items("/budget/spent").iter().filter_map(|spent| spent["count"].as_u64()).sum::<u64>(), 1);
    assert_eq!(namespaces.iter().filter(|ns| ns.is_active() && !ns.exists(&ns.teardown())).count(), 2);
    cluster.delete(&format!("ownershiprule/{name}"));
}

#[test]
fn kubernetes_own_service_is_left_alone() {
    let spec = secrets(&[WIDGET], "{match: {kinds: [{apiVersion: v1, kind: Service}]}, collect: {neverOwnedFor: 1s}}");
    let file = scratch_file("rule.json", named("services", &spec).to_string());
    let said = shared().orderly("explain service/kubernetes -n default -o json --rules").arg(file).json();
    assert_eq!([said.text("/state"), said.text("/action")], ["leftAlone", "none"]);
}
