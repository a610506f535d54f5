//! A drain lets cleanup create what it needs, and refuses what would undo it.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use super::steps::*;
use crate::support::*;

#[test]
fn cleanup_can_create_what_it_needs_and_nothing_drained_comes_back() {
    let ns = shared().namespace("create");
    ns.finalized("widget/gone");
    ns.finalized_with("secret/gone", in_wave("-1"));
    let slow = ns.finalized_with("gadget/slow", in_wave("1"));
    let later = ns.finalized_with("raycluster/later", in_wave("2"));
    ns.start_teardown();
    ns.clean_up("secret/gone");
    ns.clean_up("widget/gone");
    ns.wait_deleting("gadget/slow");

    ns.try_token("default").ok();
    for target in ["pod/a", "job/a", "secret/a", "configmap/a", "serviceaccount/a", "role/a", "gizmo/a"] {
        ns.make(target);
    }
    ns.make_with("widget/helper", owned_by(&slow));

    for target in ["widget/gone", "secret/gone", "widget/another"] {
        assert_mentions(&ns.try_make(target).denied(403), &[&format!("orderly status {ns}")]);
    }
    ns.try_make_with("widget/of-a-living-owner", owned_by(&later)).denied(403);
    shared().namespace("bystander").make("widget/gone");
}

#[test]
fn a_gitops_loop_cannot_put_an_object_back() {
    let ns = shared().namespace("gitops");
    let desired = ns.finalized("widget/app");
    ns.finalized_with("gadget/last", in_wave("1"));
    let refusals = Arc::new(AtomicUsize::new(0));
    let manifest = merged(ns.object("widget/app"), with_finalizers(&desired.finalizers()));
    let (api, counter) = (Api::clone(&ns), refusals.clone());
    let _sync = repeat(move || {
        if !api.exists("widget/app") && api.try_apply_as("gitops", &manifest).code == 403 {
            counter.fetch_add(1, Ordering::Relaxed);
        }
    });
    let operator = ns.operator("widget", |api, _| api.try_token("default").check());

    ns.start_teardown();

    eventually("the loop keeps trying", || refusals.load(Ordering::Relaxed) >= 3);
    ns.clean_up("gadget/last");
    ns.wait_phase("Completed");
    assert_eq!(operator.cleaned(), ["Widget/app"]);
}
