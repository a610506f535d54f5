//! Orderly dies at the worst moments.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    thread,
};

use super::{hook::*, steps::*};
use crate::support::*;

const SHORT_LEASE: &str = "--lease-duration=3s";

/// Keeps Orderly at one step, by not answering the first request that the step makes.
struct Trap {
    is_sprung: Arc<AtomicBool>,
    is_open: Arc<AtomicBool>,
    _hook: Hook,
}

impl Trap {
    /// Once opened it gives that request this refusal, or lets it take effect.
    fn set(ns: &Namespace, calls: &str, dry_run: bool, refusal: Option<&'static str>) -> Self {
        let [is_sprung, is_open] = [(); 2].map(|()| Arc::new(AtomicBool::new(false)));
        let (sprung, open) = (is_sprung.clone(), is_open.clone());
        let hook = Hook::judging(ns, calls, move |request| {
            if is_dry_run(request) != dry_run || sprung.swap(true, SeqCst) {
                return None;
            }
            eventually("the trap is opened", || open.load(SeqCst));
            refusal
        });
        Self { is_sprung, is_open, _hook: hook }
    }

    #[track_caller]
    fn wait_sprung(&self) {
        eventually("Orderly reaches the step", || self.is_sprung.load(SeqCst));
    }

    fn open(&self) {
        self.is_open.store(true, SeqCst);
    }
}

/// A Widget and then a Gadget are to be drained.
fn two_stages(cluster: &Api, step: &str) -> Namespace {
    let ns = cluster.namespace(step);
    ns.finalized("widget/first");
    ns.finalized_with("gadget/second", in_wave("1"));
    ns
}

/// Cleans up only in an Active namespace, and a Gadget only after the Widget.
fn strict_operator(ns: &Namespace) -> Operator {
    ns.operator("widget,gadget", |api, object| {
        assert!(object["kind"] == "Widget" || !api.exists("widget/first"), "the Gadget was deleted too early");
        api.try_token("default").check()
    })
}

#[track_caller]
fn assert_completed(ns: &Namespace, operator: &Operator) {
    let teardown = ns.wait_phase("Completed");
    assert_eq!(operator.cleaned(), ["Widget/first", "Gadget/second"], "{ns}");
    let counts: Vec<_> = teardown.items("/status/deleted").iter().map(|deleted| &deleted["count"]).collect();
    assert_eq!(counts, [1, 1], "{teardown}");
}

#[test]
fn killed_at_any_step_after_the_latch_the_drain_ends_with_no_client_waiting() {
    let cluster = Setup::default().flags(SHORT_LEASE).start();
    let namespaces = ["hold", "intent", "drain", "finish", "follow"].map(|step| two_stages(&cluster, step));
    let [hold, intent, drain, finish, follow] = &namespaces;
    let traps = [
        Trap::set(intent, "UPDATE teardowns/status", false, None),
        Trap::set(drain, "DELETE gadgets", false, None),
        Trap::set(finish, "DELETE namespaces", false, Some("the request was lost")),
    ];
    let [intent_operator, drain_operator, finish_operator, follow_operator] =
        [intent, drain, finish, follow].map(strict_operator);
    follow.make_with("service/slow", with_finalizers(&["service.kubernetes.io/load-balancer-cleanup"]));
    let lifted = two_stages(&cluster, "lifted-by-hand");
    for ns in [hold, &lifted] {
        ns.start_teardown();
        ns.wait_deleting("widget/first");
    }

    thread::scope(|scope| {
        let client = scope.spawn(|| {
            eventually("the hold ends", || Some(hold.try_delete_namespace()).filter(|reply| reply.code != 429))
        });
        follow.start_teardown();
        follow.wait_released();
        for (ns, trap) in [intent, drain, finish].into_iter().zip(&traps) {
            ns.start_teardown();
            trap.wait_sprung();
        }
        assert!(!client.is_finished());

        cluster.kill();

        client.join().unwrap().refused(500, "latch.orderly.dev");
    });
    traps.iter().for_each(Trap::open);
    for ns in [hold, intent, drain, finish] {
        ns.try_delete_namespace().refused(500, "latch.orderly.dev");
        assert!(ns.is_active());
    }
    let hold_operator = strict_operator(hold);

    lifted.patch(&lifted.target(), json!({"metadata": {"labels": {DRAINING: null}}}));
    lifted.try_delete_namespace().ok();

    cluster.add_replica("");

    lifted.clean_up("widget/first");
    lifted.clean_up("gadget/second");
    // Its finalizers went, but in a Terminating namespace that proves no cleanup.
    assert_eq!(lifted.wait_phase("CompletedWithResidue")["status"]["unfinished"], 2);
    follow.clean_up("service/slow");
    for (ns, operator) in
        namespaces.iter().zip([hold_operator, intent_operator, drain_operator, finish_operator, follow_operator])
    {
        assert_completed(ns, &operator);
    }
}

#[test]
fn killed_before_the_latch_orderly_has_deleted_nothing_and_kubernetes_goes_on() {
    let cluster = Setup::default().flags(SHORT_LEASE).start();
    let namespaces = ["rehearse", "record", "label"].map(|step| two_stages(&cluster, step));
    let [rehearse, record, label] = &namespaces;
    cluster.install("{apiVersion: orderly.dev/v1alpha1, kind: TeardownPolicy, metadata: {name: impatient}, spec: {blockedAfter: 1s}}");
    let traps = [
        Trap::set(rehearse, "DELETE widgets", true, None),
        Trap::set(record, "CREATE teardowns", false, Some("the request was lost")),
        Trap::set(label, "UPDATE namespaces", false, Some("the request was lost")),
    ];

    thread::scope(|scope| {
        let requests = namespaces.each_ref().map(|ns| scope.spawn(|| ns.try_delete_namespace()));
        traps.iter().for_each(Trap::wait_sprung);
        cluster.kill();
        for ns in &namespaces {
            assert!(!ns.get("widget/first").is_deleting(), "{ns}");
        }
        traps.iter().for_each(Trap::open);
        for (ns, request) in namespaces.iter().zip(requests) {
            // The controller may have set the label meanwhile, and then the latch holds.
            let reply = request.join().unwrap();
            assert_eq!(reply.is_ok(), ns.get(&ns.target()).label(DRAINING).is_empty(), "{reply}");
        }
    });

    cluster.add_replica("");

    for ns in &namespaces {
        ns.wait_blocked("Widget/first", "");
    }
}

#[test]
fn another_leader_takes_over_in_mid_drain() {
    let cluster = Setup::default().flags(SHORT_LEASE).replicas(2).start();
    let ns = two_stages(&cluster, "leader");
    ns.start_teardown();
    ns.wait_deleting("widget/first");
    let leader = cluster.leader();

    leader.kill();

    let operator = strict_operator(&ns);
    assert_ne!(cluster.leader().name, leader.name);
    assert_completed(&ns, &operator);
}

#[test]
fn with_two_replicas_a_leader_may_be_killed_in_each_step_of_widening() {
    let cluster = Setup::default().flags(SHORT_LEASE).replicas(2).start();
    let ns = cluster.namespace("widening");
    ns.policy("{widenAfter: 1s, evictAfter: 8s}");
    ns.finalized("widget/store");
    ns.make("secret/credentials");
    ns.make_with("gadget/user", "spec: {widgetRef: {name: store}}");
    ns.make("raycluster/unrelated");
    let operator = ns.operator("widget", |api, _| {
        let is_free = !api.exists("gadget/user") && !api.exists("raycluster/unrelated");
        if is_free { alive(api, "secret/credentials") } else { Err("in use".into()) }
    });
    let traps = ["DELETE gadgets", "DELETE rayclusters"].map(|calls| Trap::set(&ns, calls, false, Some("lost")));
    ns.start_teardown();

    for trap in &traps {
        trap.wait_sprung();
        cluster.leader().kill();
        trap.open();
        cluster.add_replica("");
    }

    let teardown = ns.wait_phase("Completed");
    assert_eq!(operator.cleaned(), ["Widget/store"]);
    let taken: Vec<_> = teardown.items("/status/widened").iter().map(|group| &group["objects"]).collect();
    assert_eq!(json!(taken), json!([["Gadget/user"], ["RayCluster/unrelated"]]));
}
