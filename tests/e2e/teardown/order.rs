//! What a drain deletes, and in which order.

use super::steps::*;
use crate::support::*;

const WIDGETS_THEN_GADGETS: &str =
    "waves: [[{group: test.orderly.dev, kind: Widget}], [{group: test.orderly.dev, kind: Gadget}]]";

#[test]
fn with_no_policy_what_others_may_need_goes_later() {
    let ns = shared().namespace("tiers");
    ns.finalized("secret/credentials");
    ns.finalized("configmap/settings");
    ns.finalized("serviceaccount/operator");
    ns.finalized("role/operator");
    ns.finalized("service/ingress");
    ns.finalized("helmrelease/installer");
    ns.make_with("providerconfig/in-use", with_finalizers(&["in-use.crossplane.io"]));
    ns.make_with("deployment/database", owned_by(&ns.finalized("widget/owns-a-workload")));
    ns.make_with("secret/password", owned_by(&ns.finalized("widget/owns-a-secret")));
    ns.finalized("widget/plain");
    ns.finalized("gadget/plain");

    ns.assert_drains_in_order(&[
        &["widget/plain", "gadget/plain"],
        &["widget/owns-a-secret"],
        &["widget/owns-a-workload"],
        &["providerconfig/in-use"],
        &["helmrelease/installer"],
        &["service/ingress"],
        &["secret/credentials", "configmap/settings", "serviceaccount/operator", "role/operator"],
    ]);
}

#[test]
fn an_object_goes_before_those_that_its_spec_refers_to() {
    let ns = shared().namespace("refs");
    ns.finalized("widget/network");
    ns.finalized_with("gadget/subnet", "spec: {placement: {widgetRef: {name: network}}}");
    // An installer, which would otherwise go after both.
    ns.finalized_with("helmrelease/app", "spec: {gadgetRefs: [{name: subnet}]}");

    ns.assert_drains_in_order(&[&["helmrelease/app"], &["gadget/subnet"], &["widget/network"]]);
}

#[test]
fn objects_in_a_cycle_go_together() {
    let ns = shared().namespace("cycle");
    ns.finalized_with("widget/hen", "spec: {widgetRef: {name: egg}, gadgetRef: {name: nest}}");
    ns.finalized_with("widget/egg", "spec: {widgetRef: {name: hen}}");
    ns.finalized("gadget/nest");

    let plan = ns.orderly(format!("plan {ns} -o json")).json();
    assert_eq!(plan.items("/stages").iter().map(|stage| stage.items("").len()).collect::<Vec<_>>(), [2, 1]);
    ns.assert_drains_in_order(&[&["widget/hen", "widget/egg"], &["gadget/nest"]]);
}

#[test]
fn the_annotation_outranks_a_policy_which_outranks_a_reference_in_a_spec() {
    let ns = shared().namespace("ranks");
    ns.policy(WIDGETS_THEN_GADGETS);
    ns.finalized_with("gadget/early", in_wave("-1"));
    ns.finalized("widget/referred");
    ns.finalized_with("gadget/referring", "spec: {widgetRef: {name: referred}}");
    ns.finalized_with("widget/ninth", in_wave("9"));
    ns.finalized_with("widget/tenth", in_wave("10"));

    ns.assert_drains_in_order(&[
        &["gadget/early"],
        &["widget/referred"],
        &["gadget/referring"],
        &["widget/ninth"],
        &["widget/tenth"],
    ]);
}

#[test]
fn the_references_of_a_policy_outrank_its_waves() {
    let ns = shared().namespace("references");
    ns.policy(format!(
        "{WIDGETS_THEN_GADGETS}
         references:
           - from: {{group: test.orderly.dev, kind: Gadget}}
             path: spec.uses[]
             to: {{group: test.orderly.dev, kind: Widget}}
             toPath: spec.alias"
    ));
    ns.finalized_with("gadget/user", "spec: {uses: [by-name, nickname]}");
    ns.finalized("widget/by-name");
    ns.finalized_with("widget/by-alias", "spec: {alias: nickname}");
    ns.finalized("widget/unused");

    ns.assert_drains_in_order(&[&["widget/unused"], &["gadget/user"], &["widget/by-name", "widget/by-alias"]]);
}

#[test]
fn the_orders_of_several_policies_add_up_and_a_star_is_the_rest() {
    let ns = shared().namespace("policies");
    ns.policy("waves: [[{group: test.orderly.dev, kind: '*'}], [{group: test.orderly.dev, kind: Gizmo}]]");
    ns.policy(WIDGETS_THEN_GADGETS);
    let elsewhere = shared().namespace("elsewhere");
    elsewhere.policy("waves: [[{group: ray.io, kind: RayCluster}], [{group: test.orderly.dev, kind: Widget}]]");
    for target in ["gizmo/a", "gadget/a", "widget/a", "raycluster/unlisted"] {
        ns.finalized(target);
    }

    ns.assert_drains_in_order(&[&["widget/a", "raycluster/unlisted"], &["gadget/a"], &["gizmo/a"]]);
}

#[test]
fn a_policy_reaches_owned_objects_and_those_with_no_finalizer() {
    let ns = shared().namespace("owned");
    ns.policy(
        "
        waves:
          - [{group: test.orderly.dev, kind: Widget}]
          - [{group: test.orderly.dev, kind: Gizmo}]
          - [{group: test.orderly.dev, kind: Gadget}]",
    );
    ns.finalized_with("widget/child", owned_by(&ns.finalized("gadget/parent")));
    ns.make("gizmo/bare");

    ns.start_teardown();

    ns.wait_deleting("widget/child");
    ns.assert_spared(&["gizmo/bare", "gadget/parent"]);
    ns.clean_up("widget/child");
    ns.wait_deleting("gadget/parent");
    assert!(!ns.exists("gizmo/bare"));
}

#[test]
fn owners_with_no_finalizer_pods_and_claims_are_left_to_kubernetes() {
    let ns = shared().namespace("left");
    ns.finalized_with("widget/child", owned_by(&ns.make("gadget/bare-owner")));
    ns.finalized("pod/worker");
    ns.finalized("persistentvolumeclaim/data");
    ns.make_with("service/balanced", with_finalizers(&["service.kubernetes.io/load-balancer-cleanup"]));

    ns.start_teardown();

    ns.wait_deleting("widget/child");
    ns.assert_spared(&["gadget/bare-owner", "pod/worker", "persistentvolumeclaim/data", "service/balanced"]);
    ns.clean_up("widget/child");
    ns.wait_released();
    let teardown = ns.get(&ns.teardown());
    let kinds: Vec<_> = teardown.items("/status/deleted").iter().map(|deleted| deleted.text("/kind")).collect();
    assert_eq!(kinds, ["Widget"]);
}

#[test]
fn of_a_built_in_kind_only_the_third_party_finalizers_are_awaited() {
    const KUBERNETES: &str = "service.kubernetes.io/load-balancer-cleanup";
    let ns = shared().namespace("built-in");
    // An add-on's finalizer, although its name suggests otherwise.
    ns.make_with("service/web", with_finalizers(&[KUBERNETES, "service.kubernetes.io/add-on"]));

    ns.start_teardown();

    ns.wait_deleting("service/web");
    ns.assert_spared(&[]);
    ns.patch("service/web", with_finalizers(&[KUBERNETES]));
    ns.wait_released();
    assert_eq!(ns.get("service/web").finalizers(), [KUBERNETES]);
}

#[test]
fn the_drain_looks_again_until_nothing_is_left() {
    let ns = shared().namespace("again");
    ns.finalized("widget/first");
    ns.start_teardown();
    ns.wait_deleting("widget/first");

    ns.finalized("gizmo/latecomer");
    ns.clean_up("widget/first");

    ns.wait_deleting("gizmo/latecomer");
    ns.assert_spared(&[]);
    ns.clean_up("gizmo/latecomer");
    ns.wait_released();
}
